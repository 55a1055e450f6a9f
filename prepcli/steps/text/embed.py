"""Sentence embeddings from a pretrained ONNX model."""

import hashlib
import json
import mmap
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path, PurePosixPath
from threading import Lock
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, ValidationError, convert

from prepcli.data.arrays import Floats
from prepcli.data.batch import Batch, Context, Event, OutputColumn, PendingOutputs
from prepcli.data.errors import MachineError, StateError, UsageError, needs_extra
from prepcli.data.limits import MAX_COLUMNS
from prepcli.data.matrix import DenseData
from prepcli.data.messages import quoted
from prepcli.stats.aggregation import Fitting, Params
from prepcli.steps.base import AtLeastOne, Results, Traits, is_explicit_path, numbered_names
from prepcli.steps.text.strings import TextStep

_KEY = "location"  # A tensor's file is its `external_data` entry with this key.


def external_files(network: Path) -> list[str]:
    """List a network's external weight files, relative to its folder. Raises ValueError if it is damaged."""
    with network.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content.find(_KEY.encode()) < 0:  # Most networks have none, and need not be parsed.
            return []
    with needs_extra("embed", "embed"):
        import onnx
        from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
    try:
        names = sorted(set(_locations(onnx.load(network, format="protobuf", load_external_data=False))))
    except DecodeError as error:
        raise ValueError(str(error)) from None
    for name in names:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise ValueError(f"its weights {quoted(name)} lie outside its folder")
    return names


def _locations(message: Any) -> Iterator[str]:
    """Tensors can be anywhere: in initializers, attributes, subgraphs and functions."""
    for field, value in message.ListFields():
        if field.name == "external_data":
            yield from (entry.value for entry in value if entry.key == _KEY)
        elif field.message_type is not None:
            for each in [value] if hasattr(value, "ListFields") else value:
                yield from _locations(each)


# Never a quantized one: it rounds by the range of its whole input.
_NETWORKS = "onnx/model.onnx", "model.onnx"


class ModelFiles:
    def __init__(self, model: str, revision: str | None, weights_digest: str | None = None) -> None:
        """`revision` ends up as the hub's commit, or as a digest of the folder's network and tokenizer."""
        self.model, self.revision = model, revision
        self.needed: dict[str, Path] = {}  # The files that the model cannot run without, by name.
        _, self.tokenizer = self._needed("tokenizer.json")
        if not is_explicit_path(model):
            self.revision = self.tokenizer.parent.name  # From here on, every file is of one commit.
        name, self.network = self._needed(*_NETWORKS)
        try:
            external = external_files(self.network)
        except ValueError as error:
            raise self.error(f"cannot be loaded: {error}") from None
        self._weights = [self._needed(str(PurePosixPath(name).parent / each))[1] for each in external]
        self.weights_digest = None  # Of a folder's external weights. A commit covers those on the hub.
        if is_explicit_path(model):
            self.revision, self.weights_digest = self.digests()
            if revision not in (None, self.revision) or weights_digest not in (None, self.weights_digest):
                raise self.error("has changed since the fit", "put the earlier files back, or fit again")

    def digests(self) -> tuple[str, str | None]:
        """That of the network and the tokenizer, and that of any external weights."""
        return _digest(self.network, self.tokenizer), _digest(*self._weights) if self._weights else None

    def settings(self, name: str) -> Any:
        """What a JSON file holds, or None if the model has no such file."""
        path = self._find(name)
        return None if path is None else json.loads(path.read_bytes())

    def error(self, text: str, hint: str | None = None) -> UsageError:
        return UsageError(f"embed: the model {quoted(self.model)} {text}", hint=hint)

    def _needed(self, *names: str) -> tuple[str, Path]:
        """The first of these files that can be found."""
        unavailable = None
        for name in names:
            try:
                if path := self._find(name):
                    return name, self.needed.setdefault(name, path)
            except MachineError as error:  # The cache may have the next.
                unavailable = unavailable or error
        raise unavailable or self.error(
            f"cannot be found, or has no {' or '.join(names)}",
            "give a hub name or a folder of a model exported to ONNX, such as Xenova/all-MiniLM-L6-v2",
        )

    def _find(self, name: str) -> Path | None:
        """Find or download a file. None means known to be absent: an unreachable one could change vectors."""
        if is_explicit_path(self.model):
            path = Path(self.model, name)
            return path if path.is_file() else None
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


class SentenceModel:
    def __init__(self, model: str, revision: str, weights_digest: str | None, max_tokens: int) -> None:
        files = ModelFiles(model, revision, weights_digest)
        with needs_extra("embed", "embed"):
            import onnxruntime
            from tokenizers import Tokenizer, Truncation
        settings = onnxruntime.SessionOptions()
        # Sums must round alike on any number of cores, and the engine runs partitions side by side anyway.
        settings.intra_op_num_threads = settings.inter_op_num_threads = 1
        settings.log_severity_level = 4
        self._files = files
        try:
            tokenizer = Tokenizer.from_file(str(files.tokenizer))
            tokenizer.padding, tokenizer.truncation = None, Truncation(max_tokens)
            self._tokenizer = tokenizer.compile()
            self._session = onnxruntime.InferenceSession(files.network, settings, ["CPUExecutionProvider"])
        except Exception as error:  # Neither library has a class of its own for all of its errors.
            raise files.error(f"cannot be loaded: {error}") from None
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._output = self._session.get_outputs()[0].name

    def prompt_length(self, prompt: str) -> int:
        """How many of a text's first tokens are its prompt, with any special tokens before that."""
        ids, bare = (self._tokenizer.encode(prompt, add_special_tokens=add).ids for add in (True, False))
        return len(ids) - int(ids[-1:] != bare[-1:])

    def tokens(self, text: str) -> tuple[Floats, bool]:
        """A vector for each token, and whether the text was cut.

        One text at a time: padding and the size of a batch would change how its sums round.
        """
        encoded = self._tokenizer.encode(text)
        given = {
            "input_ids": encoded.ids,
            "attention_mask": encoded.attention_mask,
            "token_type_ids": encoded.type_ids,
        }
        try:
            feed = {name: np.array([given[name]], np.int64) for name in self._inputs}
            ((vectors,),) = self._session.run([self._output], feed)
        except Exception as error:
            raise self._files.error(f"cannot be run as a sentence model: {error}") from None
        if vectors.ndim != 2 or not np.isfinite(vectors).all():
            raise self._files.error("does not give a vector of finite numbers for each token")
        is_cut = len(self._tokenizer.encode(text, truncation=None)) > len(encoded)
        return vectors.astype(np.float64), is_cut


_LOADING = Lock()
_load = lru_cache(maxsize=4)(SentenceModel)


def network(model: str, revision: str, weights_digest: str | None, max_tokens: int) -> SentenceModel:
    """Load a model once per process, however many partitions and columns use it."""
    with _LOADING:
        return _load(model, revision, weights_digest, max_tokens)


Pooling = Literal["mean", "cls", "max", "lasttoken", "mean_sqrt_len"]

_POOLINGS: dict[Pooling, Callable[[Floats], Floats]] = {
    "mean": lambda tokens: tokens.mean(axis=0),
    "cls": lambda tokens: tokens[0],
    "max": lambda tokens: tokens.max(axis=0),
    "lasttoken": lambda tokens: tokens[-1],
    "mean_sqrt_len": lambda tokens: tokens.sum(axis=0) / np.sqrt(len(tokens)),
}
_MOST_TOKENS = 8192


class EmbeddingParams(Params, frozen=True):
    is_layout = True

    revision: Annotated[str, Meta(pattern="^[0-9a-f]{40}([0-9a-f]{24})?$")]
    size: Annotated[int, Meta(ge=1, le=MAX_COLUMNS)]  # Less than the network's if `truncate_dim` asks.
    max_tokens: Annotated[int, Meta(ge=3, le=_MOST_TOKENS)]
    pooling: Pooling
    normalize: bool
    lower: bool = False
    weights_digest: Annotated[str, Meta(pattern="^[0-9a-f]{64}$")] | None = None  # Of external data files.
    prompt: str = ""
    pool_prompt: bool = True  # The prompt's tokens count in the pooling.


class Embed(TextStep, frozen=True):
    """Embed each text with a pretrained sentence model, as `c_0`, `c_1` and so on. Needs the extra `embed`.

    `model` is a name on the Hugging Face hub, or a folder relative to the recipe, with `tokenizer.json` and
    `onnx/model.onnx` or `model.onnx`. None of a model's code is run. The state saves the hub's commit, which
    `apply` then fetches, or a digest of the folder's tokenizer, network and weights, which `apply` checks.

    Pooling, scaling to length 1, the default prompt, the number of dimensions and the token limit follow the
    model's Sentence Transformers settings; without those, it takes the mean of the tokens, unscaled. Offline,
    `fit` stops unless the cache has each settings file or records that the model has none. Longer texts are
    truncated, and counted as clipped. A missing value stays missing. Each distinct text takes some
    milliseconds.
    """

    example = "columns:\n  last_ticket: [embed: Xenova/all-MiniLM-L6-v2]"
    traits = Traits(paths_or_names=("model",), fixed=True)

    model: Annotated[str, Meta(min_length=1)]

    def prepared(self, context: Context) -> str:
        """The model, as a worker that runs in another folder can find it too."""
        return str(Path(self.model).absolute()) if is_explicit_path(self.model) else self.model

    def outputs(self, context: Context) -> PendingOutputs:
        return PendingOutputs(context.name, "number", 384)

    def fitted_outputs(self, context: Context, params: EmbeddingParams) -> list[OutputColumn]:
        return [OutputColumn(context.name, "number", members=numbered_names(context.name, params.size))]

    def fit(self, context: Context) -> Fitting[EmbeddingParams]:
        yield from ()
        files = ModelFiles(self.model, None)
        assert files.revision is not None
        try:
            own = files.settings("sentence_bert_config.json") or {}
            max_tokens = min(max(int(own.get("max_seq_length") or _most_tokens(files)), 3), _MOST_TOKENS)
            pooling, normalize, pool_prompt = _pooling(files)
            shared = files.settings("config_sentence_transformers.json") or {}
            prompts = convert(shared.get("prompts") or {}, dict[str, str | None])
            if (name := shared.get("default_prompt_name")) not in (None, *prompts):
                raise ValueError(f"the default prompt {quoted(name)} is not among `prompts`")
            prompt = prompts.get(name or "") or ""
            most_values = convert(shared.get("truncate_dim"), AtLeastOne | None)
        except (ValueError, ValidationError, TypeError, LookupError, AttributeError) as error:
            raise files.error(f"has settings that cannot be read: {error}") from None
        tokens, _ = network(context.prepared, files.revision, files.weights_digest, max_tokens).tokens("a")
        return EmbeddingParams(
            files.revision,
            len(tokens[0, :most_values]),
            max_tokens,
            pooling,
            normalize,
            lower=bool(own.get("do_lower_case")),
            weights_digest=files.weights_digest,
            prompt=prompt,
            pool_prompt=pool_prompt or not prompt,
        )

    def transform(self, params: EmbeddingParams, batch: Batch) -> Results:
        model = network(batch.prepared, params.revision, params.weights_digest, params.max_tokens)
        prompt = params.prompt.lower() if params.lower else params.prompt
        skipped = 0 if params.pool_prompt else model.prompt_length(prompt)
        texts, codes = batch.column_data.codes()
        vectors, cut = np.full((params.size, len(texts) + 1), np.nan), np.zeros(len(texts) + 1, bool)
        for index, text in enumerate(texts.str.to_lowercase() if params.lower else texts):
            tokens, cut[index] = model.tokens(prompt + text)
            # A short text can merge into the prompt's last token, and leave none of its own.
            vector = _POOLINGS[params.pooling](tokens[min(skipped, len(tokens) - 1) :])
            if params.normalize:
                vector = vector / (np.sqrt((vector * vector).sum()) or 1)
            if len(vector) < params.size:
                raise StateError(f"embed: the model gives {len(vector):,} values, not {params.size:,}")
            vectors[:, index] = vector[: params.size]
        batch.count(Event.CLIPPED, cut[codes])
        return [DenseData(vectors.take(codes, axis=1))]


def _most_tokens(files: ModelFiles) -> int:
    limits = (
        (files.settings("tokenizer_config.json") or {}).get("model_max_length"),
        (files.settings("config.json") or {}).get("max_position_embeddings"),
    )
    return int(min(filter(None, limits), default=512))


def _pooling(files: ModelFiles) -> tuple[Pooling, bool, bool]:
    """The pooling mode, whether the result is scaled to length 1, and whether a prompt's tokens count."""
    listed = files.settings("modules.json") or []
    modules = {module["type"].rpartition(".")[2]: module.get("path") for module in listed}
    if other := set(modules) - {"Transformer", "Pooling", "Normalize"}:
        raise files.error(f"has a {min(other)} module, which its ONNX file leaves out")
    name = f"{modules.get('Pooling') or '1_Pooling'}/config.json"
    settings = files.settings(name)
    if settings is None and modules.get("Pooling"):
        raise files.error(f"has no {name}, so its pooling is unknown", "download the whole model")
    settings = settings or {"pooling_mode": "mean"}
    # The older format has a switch for each mode.
    modes = [
        key.removeprefix("pooling_mode_") for key, on in settings.items() if on is True and "_mode_" in key
    ]
    mode = str(settings.get("pooling_mode") or " and ".join(modes))
    for pooling in _POOLINGS:
        if mode in (pooling, f"{pooling}_token", f"{pooling}_tokens"):
            return pooling, "Normalize" in modules, bool(settings.get("include_prompt", True))
    raise files.error(f"pools by {mode or 'nothing'}, which is not supported")
