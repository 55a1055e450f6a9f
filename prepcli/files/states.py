"""The state as a JSON file."""

import re
from pathlib import Path

import msgspec

from prepcli.core.errors import StateError, UsageError
from prepcli.core.state import FORMAT, State
from prepcli.core.words import quoted
from prepcli.files.migration import migrate

STATE_NAME = "state.json"
REFIT = "restore the file, or run `prepcli fit` again"


class _Header(msgspec.Struct):
    format: int | None = None


def encode_state(state: State) -> bytes:
    text = msgspec.json.format(msgspec.json.encode(state), indent=2) + b"\n"
    # In the summary of train, each list of numbers takes one line.
    steps, heading, train = text.rpartition(b'\n  "train": {')
    train = train.replace(b"[\n" + b" " * 10, b"[").replace(b"\n" + b" " * 8 + b"]", b"]")
    return steps + heading + re.sub(rb',\n {10}(?!")', b", ", train)


def decode_state(content: bytes, name: str) -> State:
    content = content.removeprefix(b"\xef\xbb\xbf")
    try:
        version = msgspec.json.decode(content, type=_Header).format
        if version is None or version < 1:
            raise StateError(
                f"{name} is not a prepcli state", hint=f"`prepcli fit` writes one, as {STATE_NAME}"
            )
        if version > FORMAT:
            message = f"{name} has state format {version}, and this prepcli reads up to format {FORMAT}"
            raise StateError(message, hint="upgrade prepcli")
        return msgspec.json.decode(migrate(content) if version == 1 else content, type=State)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        if content.strip()[:1] not in (b"", b"{"):
            raise StateError(
                f"{name} is not a prepcli state", hint=f"`prepcli fit` writes one, as {STATE_NAME}"
            ) from None
        raise damaged(name, error) from None


def damaged(name: str, cause: object) -> StateError:
    return StateError(f"the state {name} is damaged or cut short: {cause}", hint=REFIT)


def state_path(path: str) -> str:
    """A folder that `fit` wrote stands for its state."""
    return str(Path(path, STATE_NAME)) if Path(path).is_dir() else path


def read_state(path: str) -> State:
    try:
        with Path(path).open("rb") as file:
            start = file.read(1024)  # A table given in the state's place is not read whole.
            content = start + file.read() if b"{" in start or not start.strip() else start
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(f"there is no state file {quoted(path)}", hint="`prepcli fit` writes one") from None
    return decode_state(content, path)
