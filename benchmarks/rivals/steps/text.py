"""The steps on text and images."""

from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import simplemma
import Stemmer
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer, TfidfVectorizer

from benchmarks.rivals.polars_files import split
from benchmarks.rivals.steps import each_part, estimator

TEXT, URL = pl.col("text"), pl.col("url")
MODEL = "Xenova/all-MiniLM-L6-v2"


def clean_text(frame):
    text = TEXT.str.replace_all(r"<[^>]*>|https?://\S+", " ").str.replace_all(r"[^\w\s]", " ")
    return split(frame.select(text.str.replace_all(r"\s+", " ").str.strip_chars().str.to_lowercase()))


def extract(frame):
    return split(frame.select(URL.str.extract("://([^/]+)")))


def regex_replace(frame):
    return split(frame.select(TEXT.str.replace_all("[0-9]+", "N")))


def url_parts(frame):
    pattern = r"://(?:www\.)?(?<domain>[^/:?#]+)(?::\d+)?(?<path>/[^?#]*)?"
    return split(frame.select(URL.str.extract_groups(pattern)).unnest("url"))


def text_stats(frame):
    return split(frame.select(characters=TEXT.str.len_chars(), words=TEXT.str.count_matches(r"\S+")))


def stop_words(frame):
    word = pl.element()
    kept = word.filter(~word.str.to_lowercase().is_in([*ENGLISH_STOP_WORDS, "word0", "word1", "word2"]))
    return split(frame.select(TEXT.str.split(" ").list.eval(kept).list.join(" ")))


def _each_word(frame, change):
    change = cache(change)
    return split(pl.DataFrame({"text": [" ".join(map(change, text.split())) for text in frame["text"]]}))


def stem(frame):
    return _each_word(frame.select(TEXT.str.to_lowercase()), Stemmer.Stemmer("english").stemWord)


def lemmatize(frame):
    lemmatizer = simplemma.Lemmatizer()
    return _each_word(frame, lambda word: lemmatizer.lemmatize(word, "en"))


def ngrams(frame):
    return estimator(frame, CountVectorizer(max_features=300, dtype=np.int32), "text")


def ngrams_pairs(frame):
    return estimator(frame, TfidfVectorizer(max_features=100, ngram_range=(1, 2)), "text")


def ngrams_characters(frame):
    model = CountVectorizer(max_features=100, analyzer="char", ngram_range=(2, 3), dtype=np.int32)
    return estimator(frame, model, "text")


def tokenize(frame):
    def fit(train):
        words = train["text"].explode().value_counts(sort=True)["text"].head(19_998)
        ids = pl.element().replace_strict(words, np.arange(2, len(words) + 2, dtype=np.int32), default=1)
        places = [TEXT.list.get(i, null_on_oob=True).fill_null(0).alias(str(i)) for i in range(16)]
        return lambda part: part.select(TEXT.list.eval(ids)).select(places)

    return each_part(frame.select(TEXT.str.to_lowercase().str.extract_all(r"\w\w+")), fit)


def embed(frame):
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession, SessionOptions
    from tokenizers import Tokenizer

    options = SessionOptions()
    options.intra_op_num_threads = 1  # Waiting threads would spin, and count as CPU time.
    network = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)
    tokenizer, vectors = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")), []
    tokenizer.padding = None
    for tokens in map(tokenizer.compile().encode, frame["text"]):  # On one core, batches only add padding.
        ids = np.array([tokens.ids], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vectors.append(network.run(None, given)[0][0].mean(axis=0))
    return split(pl.DataFrame(np.stack(vectors), orient="row"))


def image(frame):
    from PIL import Image

    photos = [Image.open(Path("photos", name)).convert("RGB").resize((8, 8)) for name in frame["photo"]]
    return split(pl.DataFrame(np.stack(photos).reshape(len(photos), -1), orient="row"))
