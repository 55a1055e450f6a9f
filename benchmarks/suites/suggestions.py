"""A linear model on the recipe that `init` writes, against the same model on skrub's preprocessing.

In each fold, `init` and both pipelines see the fold's training rows alone. skrub is spared the id column,
which `init` must find for itself.
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import skrub
import yaml
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold

import prepcli
from benchmarks import reports
from prepcli.api.analysis import suggest_recipe

RUNS = 1  # Scores do not vary.
FOLDS = 5
CASES = {  # Title, file, target, id, and what the model predicts.
    "titanic": ("Titanic, AUC", "titanic_train.csv", "Survived", "PassengerId", lambda y: y == 1),
    "telco": ("Telco, AUC", "telco_churn.csv", "Churn", "customerID", lambda y: y == "Yes"),
    "ames": ("Ames price, R2", "ames_train.csv", "SalePrice", "Id", lambda y: y),
    "ames-log": ("Ames log price, R2", "ames_train.csv", "SalePrice", "Id", np.log),
}


def model_for(y):
    return LogisticRegression(max_iter=5000) if y.dtype == bool else RidgeCV(np.logspace(-2, 4, 13))


def score(model, features, y):
    if y.dtype == bool:
        return roc_auc_score(y, model.predict_proba(features)[:, 1])
    return r2_score(y, model.predict(features))


def with_init(cells, target, y, train, test):
    with tempfile.TemporaryDirectory() as folder:
        seen, new = Path(folder, "seen.csv"), Path(folder, "new.csv")
        cells.iloc[train].to_csv(seen, index=False)
        cells.iloc[test].to_csv(new, index=False)
        recipe = yaml.safe_load(suggest_recipe([str(seen)], target=target).recipe)
        fitted = prepcli.fit({**recipe, "split": "none"}, seen)  # Both sides are fitted on the same rows.
        features = fitted.state.features
        model = model_for(y).fit(fitted.train.select(features).to_numpy(), y[train])
        return score(model, fitted.state.apply(new).select(features).to_numpy(), y[test])


def with_skrub(table, y, train, test):
    np.random.seed(0)  # Its string encoder draws from the global generator.
    with warnings.catch_warnings(action="ignore"):  # It warns of each unseen category.
        pipeline = skrub.tabular_pipeline(model_for(y)).fit(table.iloc[train], y[train])
        return score(pipeline, table.iloc[test], y[test])


def run(settings):
    rows, folder = [], settings.data
    for job, _ in settings.jobs(CASES):
        name, file, target, identifier, outcome = CASES[job]
        table = pd.read_csv(folder / file)
        cells = pd.read_csv(folder / file, dtype=str, keep_default_na=False)
        y = outcome(table[target]).to_numpy()
        splitter = (StratifiedKFold if y.dtype == bool else KFold)(
            FOLDS, shuffle=True, random_state=settings.seed
        )
        folds = list(splitter.split(table, y))
        ours = np.array([with_init(cells, target, y, *fold) for fold in folds])
        theirs = np.array([with_skrub(table.drop(columns=[target, identifier]), y, *fold) for fold in folds])
        scores = {"`init`": ours, f"skrub {skrub.__version__}": theirs, "difference": ours - theirs}
        rows.append({f"mean and deviation over {FOLDS} folds": name})
        rows[-1] |= {tool: f"{each.mean():.3f} ± {each.std():.3f}" for tool, each in scores.items()}
    return reports.table(rows)
