"""Column names from headings."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

from prepcli.core.words import Note, listed, quoted


def tidy(heading: str) -> str:
    return unicodedata.normalize("NFC", heading.strip())


def name_columns(headings: Sequence[str], file: str, notes: list[Note]) -> tuple[list[str], set[str]]:
    """A distinct name for each heading, and which of those stand for a blank one."""
    wanted = [tidy(heading) for heading in headings]
    counts = Counter(wanted)
    taken = {name for name, count in counts.items() if count == 1}
    numbers: Counter[str] = Counter()
    names, unnamed = [], set()
    for position, heading in enumerate(wanted, 1):
        name = heading or f"column_{position}"
        stem = name
        if not heading or counts[heading] > 1:
            while name in taken or name == heading:
                numbers[stem] += 1
                name = f"{stem}_{numbers[stem]}"
            taken.add(name)
        if not heading:
            unnamed.add(name)
        names.append(name)
    if repeated := [quoted(name) for name, count in counts.items() if name and count > 1]:
        notes.append(Note(f"{file}: numbered the columns that share a name: {listed(repeated)}"))
    return names, unnamed
