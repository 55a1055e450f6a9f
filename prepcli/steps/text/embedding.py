"""Text to the vectors of a pretrained sentence model."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct, ValidationError, convert

from prepcli.core.arrays import Floats
from prepcli.core.asking import Learning
from prepcli.core.batch import Batch, Event
from prepcli.core.context import Context, Made, Unknown
from prepcli.core.contract import Learned, Values, is_explicit_path
from prepcli.core.errors import StateError
from prepcli.core.held import distinct_codes
from prepcli.core.limits import MAX_COLUMNS
from prepcli.core.words import quoted
from prepcli.steps.text.model_files import ModelFiles
from prepcli.steps.text.network import network
from prepcli.steps.text.rewriting import TextStep

Pooling = Literal["mean", "cls", "max", "lasttoken", "mean_sqrt_len"]

_POOLINGS: dict[Pooling, Callable[[Floats], Floats]] = {
    "mean": lambda tokens: tokens.mean(axis=0),
    "cls": lambda tokens: tokens[0],
    "max": lambda tokens: tokens.max(axis=0),
    "lasttoken": lambda tokens: tokens[-1],
    "mean_sqrt_len": lambda tokens: tokens.sum(axis=0) / np.sqrt(len(tokens)),
}
_MOST_TOKENS = 8192


class Model(Learned, frozen=True):
    revision: Annotated[str, Meta(pattern="^[0-9a-f]{40}([0-9a-f]{24})?$")]
    size: Annotated[int, Meta(ge=1, le=MAX_COLUMNS)]
    max_tokens: Annotated[int, Meta(ge=3, le=_MOST_TOKENS)]
    pooling: Pooling
    normalize: bool
    lower: bool = False
    weights_digest: Annotated[str, Meta(pattern="^[0-9a-f]{64}$")] | None = None  # Of external data files.
    prompt: str = ""
    pool_prompt: bool = True  # The prompt's tokens count in the pooling.
    truncated: bool = False  # `size` is less than the network's, as the model's `truncate_dim` asks.


class _ModelSettings(Struct):
    """What bears on the vectors in config_sentence_transformers.json."""

    prompts: dict[str, str | None] | None = None
    default_prompt_name: str | None = None
    truncate_dim: Annotated[int, Meta(ge=1)] | None = None

    def __post_init__(self) -> None:
        if self.default_prompt_name is not None and self.default_prompt_name not in (self.prompts or {}):
            raise ValueError(f"the default prompt {quoted(self.default_prompt_name)} is not among `prompts`")

    @property
    def prompt(self) -> str:
        return (self.prompts or {}).get(self.default_prompt_name or "") or ""


class Embed(TextStep, frozen=True):
    """A pretrained sentence model's vector for each text, as `c_0`, `c_1` and so on. Needs the extra `embed`.

    `model` is a name on the Hugging Face hub, or a folder relative to the recipe, with `tokenizer.json` and
    `onnx/model.onnx` or `model.onnx`. None of a model's code is run. The state saves the hub's commit, which
    `apply` then fetches, or a digest of the folder's tokenizer, network and weights, which `apply` checks.

    Pooling, scaling to length 1, the default prompt, the number of values and the most tokens follow the
    model's Sentence Transformers settings; without those, it takes the mean of the tokens, unscaled. Offline,
    `fit` stops unless the cache has each settings file or records that the model has none. Longer texts are
    cut, and counted as clipped. A gap stays a gap. Each distinct text takes some milliseconds.
    """

    name = "embed"
    example = "columns:\n  last_ticket: [embed: Xenova/all-MiniLM-L6-v2]"
    learned_type = Model
    paths_or_names = ("model",)

    model: Annotated[str, Meta(min_length=1)]

    @property
    def learns(self) -> bool:
        return False

    def prepared(self, context: Context) -> str:
        """The model, as a worker that runs in another folder can find it too."""
        return str(Path(self.model).absolute()) if is_explicit_path(self.model) else self.model

    def outputs(self, context: Context) -> Unknown:
        return Unknown(context.name, "number", 384)

    def learned_outputs(self, context: Context, learned: Model) -> list[Made]:
        return [Made(f"{context.name}_{index}", "number") for index in range(learned.size)]

    def learn(self, context: Context) -> Learning[Model]:
        yield from ()
        files = ModelFiles(self.model, None)
        assert files.revision is not None
        try:
            own = files.settings("sentence_bert_config.json") or {}
            max_tokens = min(max(int(own.get("max_seq_length") or _most_tokens(files)), 3), _MOST_TOKENS)
            pooling, normalize, pool_prompt = _pooling(files)
            shared = convert(files.settings("config_sentence_transformers.json") or {}, _ModelSettings)
        except (ValueError, ValidationError, TypeError, LookupError, AttributeError) as error:
            raise files.error(f"has settings that cannot be read: {error}") from None
        model = network(context.prepared, files.revision, files.weights_digest, max_tokens)
        whole = model.tokens("a")[0].shape[1]
        size = min(shared.truncate_dim or whole, whole)
        return Model(
            files.revision,
            size,
            max_tokens,
            pooling,
            normalize,
            lower=bool(own.get("do_lower_case")),
            weights_digest=files.weights_digest,
            prompt=shared.prompt,
            pool_prompt=pool_prompt or not shared.prompt,
            truncated=size < whole,
        )

    def apply(self, learned: Model, batch: Batch) -> list[Values]:
        model = network(batch.prepared, learned.revision, learned.weights_digest, learned.max_tokens)
        prompt = learned.prompt.lower() if learned.lower else learned.prompt
        skipped = 0 if learned.pool_prompt else model.prompt_length(prompt)
        texts, codes = distinct_codes(batch.column)
        vectors, cut = np.full((learned.size, len(texts) + 1), np.nan), np.zeros(len(texts) + 1, bool)
        for index, text in enumerate(texts.str.to_lowercase() if learned.lower else texts):
            tokens, cut[index] = model.tokens(prompt + text)
            # A short text can merge into the prompt's last token, and leave none of its own.
            vector = _POOLINGS[learned.pooling](tokens[min(skipped, len(tokens) - 1) :])
            if learned.normalize:
                vector = vector / (np.sqrt((vector * vector).sum()) or 1)
            if learned.truncated:
                vector = vector[: learned.size]
            if len(vector) != learned.size:
                raise StateError(f"embed: the model gives {len(vector):,} values, not {learned.size:,}")
            vectors[:, index] = vector
        batch.count(Event.CLIPPED, cut[codes])
        return [each[codes] for each in vectors]


def _most_tokens(files: ModelFiles) -> int:
    limits = (
        (files.settings("tokenizer_config.json") or {}).get("model_max_length"),
        (files.settings("config.json") or {}).get("max_position_embeddings"),
    )
    return int(min(filter(None, limits), default=512))


def _pooling(files: ModelFiles) -> tuple[Pooling, bool, bool]:
    """Also whether the result is scaled to length 1, and whether a prompt's tokens count."""
    listed = files.settings("modules.json") or []
    modules = {module["type"].rpartition(".")[2]: module.get("path") for module in listed}
    if other := set(modules) - {"Transformer", "Pooling", "Normalize"}:
        raise files.error(f"has a {min(other)} module, which its ONNX file leaves out")
    name = f"{modules.get('Pooling') or '1_Pooling'}/config.json"
    settings = files.settings(name)
    if settings is None and modules.get("Pooling"):
        raise files.error(f"has no {name}, so its pooling is unknown", "download the whole model")
    settings = settings or {"pooling_mode": "mean"}
    # The older form has a switch for each mode.
    modes = [
        key.removeprefix("pooling_mode_") for key, on in settings.items() if on is True and "_mode_" in key
    ]
    mode = str(settings.get("pooling_mode") or " and ".join(modes))
    for pooling in _POOLINGS:
        if mode in (pooling, f"{pooling}_token", f"{pooling}_tokens"):
            return pooling, "Normalize" in modules, bool(settings.get("include_prompt", True))
    raise files.error(f"pools by {mode or 'nothing'}, which is not supported")
