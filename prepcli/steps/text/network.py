"""A sentence model at work, on ONNX Runtime."""

from functools import lru_cache
from threading import Lock

import numpy as np

from prepcli.core.arrays import Floats
from prepcli.core.extras import needs_extra
from prepcli.steps.text.model_files import ModelFiles

_LOADING = Lock()


class Network:
    def __init__(self, files: ModelFiles, max_tokens: int) -> None:
        with needs_extra("embed", "embed"):
            import onnxruntime
            from tokenizers import Tokenizer, Truncation
        settings = onnxruntime.SessionOptions()
        # Sums must round alike on any number of cores, and the engine runs partitions side by side anyway.
        settings.intra_op_num_threads = settings.inter_op_num_threads = 1
        settings.log_severity_level = 4
        self._files, self._max_tokens = files, max_tokens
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
        is_full = len(encoded) == self._max_tokens
        is_cut = is_full and len(self._tokenizer.encode(text, truncation=None)) > self._max_tokens
        return vectors.astype(np.float64), is_cut


def network(model: str, revision: str, weights_digest: str | None, max_tokens: int) -> Network:
    """Loaded once for each process, however many partitions and columns use it."""
    with _LOADING:
        return _load(model, revision, weights_digest, max_tokens)


@lru_cache(maxsize=4)
def _load(model: str, revision: str, weights_digest: str | None, max_tokens: int) -> Network:
    return Network(ModelFiles(model, revision, weights_digest), max_tokens)
