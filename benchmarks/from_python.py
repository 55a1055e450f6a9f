"""A user's script, which fits through the Python API on a pandas DataFrame: RECIPE DATA FOLDER."""

import sys
from pathlib import Path

import pandas as pd

import prepcli

if __name__ == "__main__":
    recipe, data, folder = sys.argv[1:]
    fitted = prepcli.fit(recipe, pd.read_parquet(data))
    fitted.state.save(Path(folder, "state.json"))
    for name in ("train", "validation", "test"):
        getattr(fitted, name).to_parquet(Path(folder, f"{name}.parquet"), index=False)
