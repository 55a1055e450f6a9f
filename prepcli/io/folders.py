"""The Parquet files of a folder, and the columns that `key=value` folders stand for."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from glob import glob
from pathlib import Path
from urllib.parse import unquote_to_bytes

import polars as pl

from prepcli.data.errors import DataError
from prepcli.data.messages import Note, counted, listed, quoted
from prepcli.io.csv.layout import tidy

PARQUET_ENDINGS = (".parquet", ".parq", ".pq")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_TABLE_FORMATS = {
    "_delta_log": "a table in the Delta Lake format",
    ".hoodie": "a table in the Hudi format",
    "metadata/*.metadata.json*": "a table in the Iceberg format",
    "_spark_metadata": "the output of a Spark stream",
}
_DIGITS = re.compile(r"([0-9]+)")
# Other tables, and parts that are packed or still being written.
_HOLDS_ROWS = re.compile(
    r"(?i)^part[-._]?[0-9]|^[0-9]+_[0-9]+$"
    r"|\.(?:csv|tsv|jsonl|ndjson|orc|avro|feather|arrow|xlsx?|parquet|parq|pq)(?:[._]|$)"
)


def parquet_paths(folder: str, notes: list[Note]) -> list[Path]:
    root = Path(folder)
    refuse_table_formats(root.resolve().parents, folder)
    if any((root / "_temporary").glob("*/*")) and not (root / "_SUCCESS").exists():
        hint = "wait for the job that writes it, or run that job again"
        raise DataError("the folder is unfinished: it has _temporary but no _SUCCESS", at=folder, hint=hint)
    paths, others = [], []
    for path in _walk(root, set()):
        if _is_parquet(path):
            paths.append(path)
        else:
            others.append(str(path.relative_to(root)))
    if not paths:
        raise DataError("the folder holds no Parquet file", at=folder, hint="name CSV files one by one")
    if tables := [name for name in others if _HOLDS_ROWS.search(Path(name).name)]:
        fault = f"the folder holds data that is not Parquet, whose rows would be left out: {listed(tables)}"
        raise DataError(fault, at=folder, hint="move it out of the folder, or name the files one by one")
    if others:
        notes.append(
            Note(f"{folder}: skipped {counted(len(others), 'file')} of another kind: {listed(others)}")
        )
    return paths


def refuse_table_formats(folders: Iterable[Path], name: str) -> None:
    """Only such a table's log says which of the files below it count."""
    for folder in folders:
        for sign, kind in _TABLE_FORMATS.items():
            if glob(sign, root_dir=folder):  # noqa: PTH207
                hint = "its files can hold old, deleted and uncommitted rows too; export it as plain Parquet"
                raise DataError(f"the folder {quoted(folder)} is {kind}", at=name, hint=hint)


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    refuse_table_formats([real, *real.parents] if folder.is_symlink() else [real], str(folder))
    for path in sorted(folder.iterdir(), key=_natural_order):
        if path.name.startswith((".", "_")) and not ("=" in path.name and path.is_dir()):
            continue
        if path.is_dir():
            yield from _walk(path, seen)
        elif not path.name.endswith((".crc", "_$folder$")):
            yield path


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    """part.2 comes before part.10."""
    return [int(part) if at % 2 else part for at, part in enumerate(_DIGITS.split(path.name))], path.name


def _is_parquet(path: Path) -> bool:
    if path.suffix.lower() in PARQUET_ENDINGS:
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:  # Hive and Athena give their files no ending.
        return file.read(4) == b"PAR1"


def partition_columns(folder: str, paths: Sequence[Path]) -> dict[str, pl.Series]:
    """For each key, its value in each file: whole numbers if all are such, or else text."""
    pairs = [_keys(path, folder) for path in paths]
    for path, own in zip(paths, pairs, strict=True):
        if own.keys() != pairs[0].keys():
            fault = f"the file lies under other key=value folders than {paths[0]}"
            raise DataError(fault, at=str(path), hint="every file of a folder must have the same columns")
    columns = {}
    for key in pairs[0]:
        values = [None if own[key] in ("", _NO_VALUE) else own[key] for own in pairs]
        whole = any(values) and all(value is None or _WHOLE_NUMBER.fullmatch(value) for value in values)
        columns[key] = pl.Series(key, values, pl.String).cast(pl.Int64 if whole else pl.String)
    return columns


def _keys(path: Path, folder: str) -> dict[str, str]:
    pairs = (
        os.fsencode(part).split(b"=", 1) for part in path.relative_to(folder).parent.parts if "=" in part
    )
    try:
        return {
            tidy(unquote_to_bytes(key).decode()): unquote_to_bytes(own).decode() for key, own in pairs if key
        }
    except UnicodeDecodeError:
        raise DataError("a key=value folder's name is not UTF-8", at=str(path), hint="rename it") from None
