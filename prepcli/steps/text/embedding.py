"""Text to the vectors of a pretrained sentence model."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from prepcli.core.arrays import Floats
from prepcli.core.asking import Learning
from prepcli.core.batch import Batch, Event
from prepcli.core.context import Context, Made, Unknown
from prepcli.core.contract import Learned, Values, is_explicit_path
from prepcli.core.errors import StateError
from prepcli.core.held import distinct_codes
from prepcli.core.limits import MAX_COLUMNS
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


class Embed(TextStep, frozen=True):
    """A pretrained sentence model's vector for each text, as `c_0`, `c_1` and so on. Needs the extra `embed`.

    `model` is a name on the Hugging Face hub, or a folder relative to the recipe, with `tokenizer.json` and
    `onnx/model.onnx` or `model.onnx`. None of a model's code is run. The state saves the hub's commit, which
    `apply` then fetches, or a digest of the folder's files, which `apply` checks.

    Pooling, scaling to length 1 and the most tokens follow the model's Sentence Transformers settings;
    without those, it takes the mean of the tokens, unscaled. Longer texts are cut, and counted as clipped. A
    gap stays a gap. Each distinct text takes some milliseconds.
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
            max_tokens, (pooling, normalize) = (
                own.get("max_seq_length") or _most_tokens(files),
                _pooling(files),
            )
            max_tokens = min(max(int(max_tokens), 3), _MOST_TOKENS)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise files.error(f"has settings that cannot be read: {error}") from None
        size = network(context.prepared, files.revision, max_tokens).tokens("a")[0].shape[1]
        return Model(files.revision, size, max_tokens, pooling, normalize, bool(own.get("do_lower_case")))

    def apply(self, learned: Model, batch: Batch) -> list[Values]:
        model = network(batch.prepared, learned.revision, learned.max_tokens)
        texts, codes = distinct_codes(batch.column)
        vectors, cut = np.full((learned.size, len(texts) + 1), np.nan), np.zeros(len(texts) + 1, bool)
        for index, text in enumerate(texts.str.to_lowercase() if learned.lower else texts):
            tokens, cut[index] = model.tokens(text)
            vector = _POOLINGS[learned.pooling](tokens)
            if len(vector) != learned.size:
                raise StateError(f"embed: the model gives {len(vector):,} values, not {learned.size:,}")
            vectors[:, index] = (
                vector / (np.sqrt((vector * vector).sum()) or 1) if learned.normalize else vector
            )
        batch.count(Event.CLIPPED, cut[codes])
        return [each[codes] for each in vectors]


def _most_tokens(files: ModelFiles) -> int:
    limits = (
        (files.settings("tokenizer_config.json") or {}).get("model_max_length"),
        (files.settings("config.json") or {}).get("max_position_embeddings"),
    )
    return int(min(filter(None, limits), default=512))


def _pooling(files: ModelFiles) -> tuple[Pooling, bool]:
    """And whether the result is scaled to length 1."""
    modules = [module["type"].rpartition(".")[2] for module in files.settings("modules.json") or []]
    if other := set(modules) - {"Transformer", "Pooling", "Normalize"}:
        raise files.error(f"has a {min(other)} module, which its ONNX file leaves out")
    settings = files.settings("1_Pooling/config.json") or {"pooling_mode": "mean"}
    # The older form has a switch for each mode.
    modes = [
        key.removeprefix("pooling_mode_") for key, on in settings.items() if on is True and "_mode_" in key
    ]
    mode = str(settings.get("pooling_mode") or " and ".join(modes))
    for pooling in _POOLINGS:
        if mode in (pooling, f"{pooling}_token", f"{pooling}_tokens"):
            return pooling, "Normalize" in modules
    raise files.error(f"pools by {mode or 'nothing'}, which is not supported")
