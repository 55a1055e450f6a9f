"""`pack`: a state with the side tables and models that it reads, as a folder that can be copied anywhere."""

import os
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from prepcli import engine
from prepcli.api.provenance import files_in, versions
from prepcli.data.errors import UsageError
from prepcli.data.messages import listed, quoted
from prepcli.io.outputs import Outputs
from prepcli.recipe.manifest import MANIFEST_NAME, Manifest, read_manifest
from prepcli.recipe.paths import stem_of
from prepcli.recipe.state import SavedState, SavedStep
from prepcli.recipe.state_file import STATE_NAME, digest_of, encode_state
from prepcli.steps.base import TableStep
from prepcli.steps.image import Image
from prepcli.steps.text.embed import Embed, ModelFiles

_FILES = "files"


class Packed(Struct):
    """The result of `pack`."""

    files: list[str]
    state: str  # The packed state's digest. It differs from the original's, as its paths do.
    warnings: list[str]


class _Copies:
    """The files to copy, by their names in the folder."""

    def __init__(self, tables: Mapping[str, str]) -> None:
        self._tables = tables
        self.files: dict[str, Path] = {}
        self.warnings: dict[str, None] = {}
        self._places: dict[str, str] = {}
        self._names: Counter[str] = Counter()

    def moved(self, record: SavedStep, node: engine.StepNode) -> SavedStep:
        """The record of a step that reads the copies."""
        step, options = node.step, dict(record.options)
        if isinstance(step, Image):
            root = str(Path(step.root).absolute())
            self.warnings[f"images are data, so they are not packed: they must be in {quoted(root)}"] = None
            return replace(record, options=options | {"root": root})
        if isinstance(step, Embed):
            params = node.fit_task.params
            model = ModelFiles(step.model, params.revision, params.weights_digest)
            place = self._place(step.model)
            self.files |= {f"{place}/{name}": path for name, path in model.needed.items()}
            revision, weights_digest = model.digests()
            params = msgspec.json.encode(replace(params, revision=revision, weights_digest=weights_digest))
            return replace(record, options=options | {"model": f"./{place}"}, params=msgspec.Raw(params))
        for option in step.traits.paths:
            path = Path(getattr(step, option))
            name = path.name
            if isinstance(step, TableStep) and (other := self._tables.get(stem := stem_of(str(path)))):
                path, name = Path(other), stem + Path(other).name.removeprefix(stem_of(other))
            if not (path.is_file() or path.is_dir()):
                hint = "put it back, or pack the state where it was fitted"
                raise UsageError(f"{step.name} reads {quoted(str(path))}, which is not there", hint=hint)
            place = self._place(str(path.parent / name))
            own = (
                {f"{place}/{name}": each for name, each in files_in(path)} if path.is_dir() else {place: path}
            )
            self.files |= own
            options[option] = f"./{place}"
        return replace(record, options=options)

    def _place(self, path: str) -> str:
        """A copy keeps its name, which `--table` goes by. A second of that name gets another folder."""
        whole = Path(os.path.abspath(path))  # noqa: PTH100  # `resolve` would take a link's name away.
        if str(whole) not in self._places:
            self._names[whole.name.casefold()] += 1
            number = self._names[whole.name.casefold()]
            self._places[str(whole)] = f"{_FILES}{f'-{number}' * (number > 1)}/{whole.name}"
        return self._places[str(whole)]


def pack(
    state: SavedState,
    plan: engine.Plan,
    manifest: Manifest | None,
    inputs: Sequence[str],
    folder: str,
    force: bool = False,
    tables: Mapping[str, str] | None = None,
) -> Packed:
    """None of the `inputs` is replaced. Of an earlier pack in the folder, nothing stays.

    `tables` are the files to copy in place of side tables, by stem.
    """
    copies = _Copies(tables or {})
    steps = [copies.moved(state.steps[node.number], node) for node in plan.step_nodes]
    content = encode_state(replace(state, steps=steps, tables=[]))
    known: Any = manifest or Manifest(
        versions=versions(), state="", recipe=None, inputs=[], side_tables=[], summary={}
    )
    manifest = replace(
        known, state=digest_of(content), packed_from=plan.digest, packed_files=list(copies.files)
    )
    names = [*copies.files, MANIFEST_NAME, STATE_NAME]
    with Outputs(inputs) as outputs:
        outputs.lock(folder)
        own = _earlier_pack(folder)
        for name in names:
            outputs.reserve(str(Path(folder, name)))
        if not force and (others := [n for n in names if n not in own and os.path.lexists(Path(folder, n))]):
            raise UsageError(
                f"{folder} holds {listed(map(quoted, others))}, which no `pack` there wrote",
                hint="choose another folder, move the files, or replace them with --force",
            )
        for name, path in copies.files.items():
            with path.open("rb") as source, outputs.create(str(Path(folder, name))) as file:
                shutil.copyfileobj(source, file)
        for name, text in (MANIFEST_NAME, manifest.encoded()), (STATE_NAME, content):
            with outputs.create(str(Path(folder, name)), atomic=name == STATE_NAME) as file:
                file.write(text)
        for name in sorted(own - set(names)):
            outputs.remove(str(Path(folder, name)))
    return Packed([str(Path(folder, name)) for name in names], manifest.state, list(copies.warnings))


def _earlier_pack(folder: str) -> set[str]:
    """A manifest may come from anywhere, so only names that `pack` could have written are believed."""
    if not ((manifest := read_manifest(folder)) and manifest.packed_from):
        return set()
    files = (n for n in manifest.packed_files if n.startswith(_FILES) and ".." not in PurePosixPath(n).parts)
    return {MANIFEST_NAME, STATE_NAME, *files}
