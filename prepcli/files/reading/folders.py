"""The Parquet files of a folder, and the columns that `key=value` folders stand for."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from prepcli.core.errors import DataError
from prepcli.core.words import Note, counted, listed
from prepcli.files.reading.names import tidy

PARQUET_ENDINGS = (".parquet", ".parq", ".pq")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_TABLE_FORMATS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def parquet_paths(folder: str, notes: list[Note]) -> list[Path]:
    root = Path(folder)
    for sign, kind in _TABLE_FORMATS.items():
        if any(root.glob(sign)):
            hint = "its files hold old and deleted rows too; export it as plain Parquet"
            raise DataError(f"the folder is a table in the {kind} format", at=folder, hint=hint)
    paths, others = [], []
    for path in _walk(root, set()):
        if _is_parquet(path):
            paths.append(path)
        else:
            others.append(str(path.relative_to(root)))
    if not paths:
        raise DataError("the folder holds no Parquet file", at=folder, hint="name CSV files one by one")
    if others:
        text = f"{folder}: skipped {counted(len(others), 'file')} of another kind: {listed(others)}"
        notes.append(Note(text, warning=True))
    return paths


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "_")) and not ("=" in path.name and path.is_dir()):
            continue
        if path.is_dir():
            yield from _walk(path, seen)
        elif not path.name.endswith((".crc", "_$folder$")):
            yield path


def _is_parquet(path: Path) -> bool:
    if path.suffix.lower() in PARQUET_ENDINGS:
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:  # Hive and Athena give their files no ending.
        return file.read(4) == b"PAR1"


def partition_columns(folder: str, paths: Sequence[Path]) -> dict[str, pl.Series]:
    """For each key, its value in each file: whole numbers if all are such, or else text."""
    pairs = [_keys(path.relative_to(folder)) for path in paths]
    for path, own in zip(paths, pairs, strict=True):
        if own.keys() != pairs[0].keys():
            fault = f"the file lies under other key=value folders than {paths[0]}"
            raise DataError(fault, at=str(path), hint="every file of a folder must have the same columns")
    columns = {}
    for key in pairs[0]:
        values = [None if own[key] in ("", _NO_VALUE) else unquote(own[key]) for own in pairs]
        whole = any(values) and all(value is None or _WHOLE_NUMBER.fullmatch(value) for value in values)
        columns[key] = pl.Series(key, values, pl.String).cast(pl.Int64 if whole else pl.String)
    return columns


def _keys(path: Path) -> dict[str, str]:
    pairs = (part.split("=", 1) for part in path.parent.parts if "=" in part)
    return {tidy(unquote(key)): value for key, value in pairs if key}
