"""The job's model, which needs scikit-learn. Put yours here, and keep the test of the digest.

python model.py train TRAIN TEST MODEL
python model.py predict MODEL FEATURES PREDICTIONS
"""

import pickle
import sys
from pathlib import Path

import polars as pl
from sklearn.linear_model import LogisticRegression

TARGET, ID, TIME = "returned", "order_id", "ordered_at"


def state_of(path: str) -> str:
    """The digest of the state that made a Parquet file."""
    return pl.read_parquet_metadata(path)["prepcli.state"]


def features(table: pl.DataFrame) -> pl.DataFrame:
    return table.drop(TARGET, ID, TIME, strict=False)


def train(train_path: str, test_path: str, model_path: str) -> None:
    rows, test = pl.read_parquet(train_path), pl.read_parquet(test_path)
    model = LogisticRegression(max_iter=1000).fit(features(rows), rows[TARGET])
    print(f"Accuracy on test: {model.score(features(test), test[TARGET]):.3f}")
    Path(model_path).write_bytes(pickle.dumps((state_of(train_path), model)))


def predict(model_path: str, features_path: str, out: str) -> None:
    state, model = pickle.loads(Path(model_path).read_bytes())
    if state_of(features_path) != state:
        sys.exit(f"{model_path} was trained with another state than the one that made {features_path}")
    rows = pl.read_parquet(features_path)
    rows.select(ID, probability=model.predict_proba(features(rows))[:, 1]).write_csv(out)


if __name__ == "__main__":
    {"train": train, "predict": predict}[sys.argv[1]](*sys.argv[2:])
