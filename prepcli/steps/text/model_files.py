"""Finds a sentence model's files, in a folder or on the Hugging Face hub. Only data is read, never code."""

import hashlib
import json
from pathlib import Path
from typing import Any

from prepcli.core.contract import is_explicit_path
from prepcli.core.errors import MachineError, UsageError
from prepcli.core.extras import needs_extra
from prepcli.core.words import quoted

# Never a quantised one: it rounds by the range of its whole input.
_NETWORKS = "onnx/model.onnx", "model.onnx"


class ModelFiles:
    def __init__(self, model: str, revision: str | None) -> None:
        """`revision` ends up as the hub's commit, or as a digest of the folder's network and tokenizer."""
        self.model, self.revision = model, revision
        self.tokenizer = self._needed("tokenizer.json")
        if not is_explicit_path(model):
            self.revision = self.tokenizer.parent.name  # From here on, every file is of one commit.
        self.network = self._needed(*_NETWORKS)
        if is_explicit_path(model):
            self.revision = _digest(self.network, self.tokenizer)
            if revision not in (None, self.revision):
                raise self.error("has changed since the fit", "put the earlier files back, or fit again")

    def settings(self, name: str) -> Any:
        """What a JSON file holds, or None if the model has no such file."""
        path = self._find(name)
        return None if path is None else json.loads(path.read_bytes())

    def error(self, text: str, hint: str | None = None) -> UsageError:
        return UsageError(f"embed: the model {quoted(self.model)} {text}", hint=hint)

    def _needed(self, *names: str) -> Path:
        for name in names:
            if path := self._find(name):
                return path
        raise self.error(
            f"cannot be found, or has no {' or '.join(names)}",
            "give a hub name or a folder of a model exported to ONNX, such as Xenova/all-MiniLM-L6-v2",
        )

    def _find(self, name: str) -> Path | None:
        if not is_explicit_path(self.model):
            return self._fetch(name)
        path = Path(self.model, name)
        return path if path.is_file() else None

    def _fetch(self, name: str) -> Path | None:
        with needs_extra("embed", "embed"):
            from huggingface_hub import errors, hf_hub_download, utils
        try:
            with utils.disable_progress_bars():  # type: ignore[attr-defined]
                return Path(hf_hub_download(self.model, name, revision=self.revision))
        except (errors.HFValidationError, errors.RemoteEntryNotFoundError):
            return None
        except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
            cause = error if isinstance(error, errors.HfHubHTTPError) else error.__cause__
            status = cause.response.status_code if isinstance(cause, errors.HfHubHTTPError) else None
            if status in (401, 403, 404) or cause is None or isinstance(cause, errors.OfflineModeIsEnabled):
                return None
            # A file that may well be there must not pass for absent: it could change the pooling.
            raise MachineError(
                f"embed: the hub cannot be reached for {name} of {quoted(self.model)}",
                hint="try again, or download the model and give its folder",
            ) from None


def _digest(*paths: Path) -> str:
    whole = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()
