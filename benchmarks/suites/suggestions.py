"""Models on the recipe that `init` writes, against the same models on skrub's preprocessing.

In each fold, `init` and both pipelines see the fold's training rows alone. Both get every column.
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import skrub
import yaml
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold

import prepcli
from benchmarks import public_tables, reports
from prepcli.api.analysis import suggest_recipe

RUNS = 1  # Scores do not vary.
FOLDS = 3
MODELS = "linear", "tree"


def model_for(kind, y):
    if kind == "linear":
        return LogisticRegression(max_iter=5000) if y.dtype == bool else RidgeCV(np.logspace(-2, 4, 13))
    return (HistGradientBoostingClassifier if y.dtype == bool else HistGradientBoostingRegressor)(
        random_state=0
    )


def score(model, features, y):
    if y.dtype == bool:
        return roc_auc_score(y, model.predict_proba(features)[:, 1])
    return r2_score(y, model.predict(features))


def folds_of(path, target, seed):
    """The target's values, as booleans if there are two, and the rows of each fold."""
    y = pd.read_csv(path)[target]
    y = (y == y.max() if y.nunique() == 2 else y).to_numpy()
    splitter = (StratifiedKFold if y.dtype == bool else KFold)(FOLDS, shuffle=True, random_state=seed)
    return y, list(splitter.split(y, y))


def with_init(path, target, kind, y, train, test):
    """The score, and whether `linear_score` replaced the columns."""
    cells = pd.read_csv(path, dtype=str, keep_default_na=False)
    with tempfile.TemporaryDirectory() as folder:
        seen, new = Path(folder, "seen.csv"), Path(folder, "new.csv")
        cells.iloc[train].to_csv(seen, index=False)
        cells.iloc[test].to_csv(new, index=False)
        recipe = yaml.safe_load(suggest_recipe([str(seen)], target=target, model=kind).recipe)
        fitted = prepcli.fit({**recipe, "split": "none"}, seen, to="pandas")  # Both sides get the same rows.
        features = fitted.state.features
        model = model_for(kind, y).fit(fitted.train[features], y[train])
        found = score(model, fitted.state.apply(new, to="pandas")[features], y[test])
        return found, "linear_score" in features


def with_skrub(path, target, kind, y, train, test):
    table = pd.read_csv(path).drop(columns=target)
    np.random.seed(0)  # Its string encoder draws from the global generator.
    with warnings.catch_warnings(action="ignore"):  # It warns of each unseen category.
        pipeline = skrub.tabular_pipeline(model_for(kind, y)).fit(table.iloc[train], y[train])
        return score(pipeline, table.iloc[test], y[test])


def differences(name, folder, seed):
    """A row of the report, and by how much `init` is ahead with each model."""
    path, target = public_tables.write(name, folder)
    y, folds = folds_of(path, target, seed)
    row, ahead = {"table": f"`{name}`", "score": "AUC" if y.dtype == bool else "R2"}, []
    for kind in MODELS:
        scores, replaced = zip(*(with_init(path, target, kind, y, *fold) for fold in folds), strict=True)
        ours, theirs = np.mean(scores), np.mean([with_skrub(path, target, kind, y, *fold) for fold in folds])
        row |= {f"{kind}: `init`": f"{ours:.3f}", f"{kind}: ahead by": f"{ours - theirs:+.3f}"}
        ahead.append(ours - theirs)
    return row | {"folds with `linear_score`": str(sum(replaced))}, ahead


def run(settings):
    groups = {"tuned on": public_tables.TUNED_ON, "held out": public_tables.HELD_OUT}
    jobs = settings.jobs(public_tables.TUNED_ON | public_tables.HELD_OUT)
    found, rows = {name: differences(name, folder, settings.seed) for name, folder in jobs}, []
    for title, names in groups.items():
        if own := [found[name] for name in names if name in found]:
            means = np.mean([ahead for _, ahead in own], axis=0)
            total = dict.fromkeys(own[0][0], "") | {"table": f"**Mean of the {len(own)} {title}**"}
            total |= {f"{kind}: ahead by": f"**{x:+.3f}**" for kind, x in zip(MODELS, means, strict=True)}
            rows += [*(row for row, _ in own), total]
    return reports.table(rows)
