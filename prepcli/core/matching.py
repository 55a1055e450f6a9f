"""Finding wanted names among a file's own."""

from collections import defaultdict
from collections.abc import Collection, Iterable


def match_names(wanted: Collection[str], found: Collection[str]) -> dict[str, str]:
    """The file's name for each wanted one that it has: letter case and outer spaces aside, if that leaves
    one.
    """
    present = set(found)
    matches = {name: name for name in wanted if name in present}
    if len(matches) < len(wanted):
        theirs, ours = (
            _by_spelling(n for n in found if n not in matches),
            _by_spelling(n for n in wanted if n not in matches),
        )
        matches |= {
            mine[0]: theirs[key][0]
            for key, mine in ours.items()
            if len(mine) == len(theirs.get(key, ())) == 1
        }
    return matches


def _by_spelling(names: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[name.strip().casefold()].append(name)
    return groups
