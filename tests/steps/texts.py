"""What the tests of the text and category steps share."""

import json

import polars as pl


def table(cells):
    """With a key, so that a row with a missing value is still a row."""
    return pl.DataFrame({"k": range(len(cells)), "t": pl.Series(cells, dtype=pl.String)})


def fit(project, step, cells, status=0):
    recipe = f"read: {{types: {{t: text}}}}\ncolumns: {{t: [{step}]}}"
    return project.fit(recipe, table(cells), name="data.parquet", status=status)


def apply(project, cells, *arguments, status=0):
    return project.apply(table(cells), *arguments, name="new.parquet", out="out.parquet", status=status)


def error_of_damaged(project, **learned):
    """What `apply` says once the state's first step has these fitted parameters."""
    path = project.folder / "fitted/state.json"
    state = json.loads(path.read_bytes())
    state["steps"][0]["learned"] |= learned
    path.write_text(json.dumps(state))
    return apply(project, ["a"], status=2).stderr
