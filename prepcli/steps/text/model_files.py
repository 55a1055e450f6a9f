"""Finds a sentence model's files, in a folder or on the Hugging Face hub. Only data is read, never code."""

import hashlib
import json
from pathlib import Path, PurePosixPath
from typing import Any

from prepcli.core.contract import is_explicit_path
from prepcli.core.errors import MachineError, UsageError
from prepcli.core.extras import needs_extra
from prepcli.core.words import quoted
from prepcli.steps.text.external_data import external_files

# Never a quantised one: it rounds by the range of its whole input.
_NETWORKS = "onnx/model.onnx", "model.onnx"


class ModelFiles:
    def __init__(self, model: str, revision: str | None, weights_digest: str | None = None) -> None:
        """`revision` ends up as the hub's commit, or as a digest of the folder's network and tokenizer."""
        self.model, self.revision = model, revision
        _, self.tokenizer = self._needed("tokenizer.json")
        if not is_explicit_path(model):
            self.revision = self.tokenizer.parent.name  # From here on, every file is of one commit.
        name, self.network = self._needed(*_NETWORKS)
        weights = self._external_weights(PurePosixPath(name).parent)
        self.weights_digest = None  # Of a folder's external weights. A commit covers those on the hub.
        if is_explicit_path(model):
            self.revision = _digest(self.network, self.tokenizer)
            self.weights_digest = _digest(*weights) if weights else None
            if revision not in (None, self.revision) or weights_digest not in (None, self.weights_digest):
                raise self.error("has changed since the fit", "put the earlier files back, or fit again")

    def settings(self, name: str) -> Any:
        """What a JSON file holds, or None if the model has no such file."""
        path = self._find(name)
        return None if path is None else json.loads(path.read_bytes())

    def error(self, text: str, hint: str | None = None) -> UsageError:
        return UsageError(f"embed: the model {quoted(self.model)} {text}", hint=hint)

    def _external_weights(self, folder: PurePosixPath) -> list[Path]:
        try:
            names = external_files(self.network)
        except ValueError as error:
            raise self.error(f"cannot be loaded: {error}") from None
        return [self._needed(str(folder / name))[1] for name in names]

    def _needed(self, *names: str) -> tuple[str, Path]:
        """The first of these files that can be found."""
        unavailable = None
        for name in names:
            try:
                if path := self._find(name):
                    return name, path
            except MachineError as error:  # The cache may have the next.
                unavailable = unavailable or error
        raise unavailable or self.error(
            f"cannot be found, or has no {' or '.join(names)}",
            "give a hub name or a folder of a model exported to ONNX, such as Xenova/all-MiniLM-L6-v2",
        )

    def _find(self, name: str) -> Path | None:
        if not is_explicit_path(self.model):
            return self._fetch(name)
        path = Path(self.model, name)
        return path if path.is_file() else None

    def _fetch(self, name: str) -> Path | None:
        """None only if the file is known to be absent. One that is out of reach could change the vectors."""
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
            if status in (401, 403, 404) and self.revision is None:  # There is no such model.
                return None
            is_gone = isinstance(cause, errors.RepositoryNotFoundError | errors.RevisionNotFoundError)
            if (status == 404 and not is_gone) or self._cached_as_absent(name):
                return None
            raise MachineError(
                f"embed: {name} of {quoted(self.model)} is not in the cache, and the hub "
                + (f"answered {status}" if status else "cannot be reached"),
                hint="try again with access to the hub, or download the whole model and give its folder",
            ) from None

    def _cached_as_absent(self, name: str) -> bool:
        """The cache records the hub's "not found" answers, and the file list of a whole download."""
        from huggingface_hub import errors, get_cached_repo_tree, try_to_load_from_cache

        if (found := try_to_load_from_cache(self.model, name, revision=self.revision)) is not None:
            return not isinstance(found, str)  # A path, or else the marker of an absent file.
        try:
            return all(file.path != name for file in get_cached_repo_tree(self.model, revision=self.revision))
        except errors.CachedRepoTreeNotFoundError:
            return False


def _digest(*paths: Path) -> str:
    whole = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()
