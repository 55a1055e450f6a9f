"""The sixth law: a history feature depends only on strictly earlier rows, and on targets up to the horizon.

A case's table gets tied times. Then, whatever one row must not see is changed, added
to and deleted, in the table and in its side tables.
"""

from datetime import timedelta

import numpy as np
import polars as pl
import polars.selectors as cs
import yaml

from tests.conformance.trial import TOLERANT

DAY = timedelta(days=1)


def features_ignore_the_future(trial):
    case, project, clock = trial.case, trial.project(), trial.table["clock"]
    recipe = f"target: {case.target}\nid: id\ntime: clock\n{case.recipe}"
    parsed = yaml.safe_load(recipe)
    (options,) = (options for step in parsed["prepare"] for options in step.values())
    keys = _as_list(options.get("by", options.get("key", [])))
    horizon = DAY * int(parsed.get("horizon", "0d").removesuffix("d"))

    def allowed(rows):
        """A lag by a span of time stops at two rows with one key and time."""
        by_span = any(isinstance(period, str) for period in options.get("periods", []))
        return rows.unique([*keys, "clock"], keep="first", maintain_order=True) if by_span else rows

    def fit(rows):
        return project.fit(recipe, rows, "--format", "parquet", "--force").train

    table = allowed(trial.table.drop("part").with_columns(clock.gather(np.arange(len(clock)) * 2 // 3)))
    row, wanted = _row_to_watch(table, fit(table))
    now, own, target = row["clock"].item(), pl.col("id") == row["id"].item(), table.select(case.target)
    unknown = _changed(target, []).to_series().zip_with(table["clock"] > now - horizon, target.to_series())
    others, row = table.with_columns(unknown).filter(~own), _changed(row, ["id", "clock", *keys])
    for way in (change, add, delete):
        if time := options.get("as_of"):
            side = pl.read_csv(case.files[options["file"]].encode(), try_parse_dates=True)
            project.write(options["file"], _shuffled(_with_future(way, side, time, now.date(), keys)))
        rows = _shuffled(allowed(pl.concat([row, _with_future(way, others, "clock", now, keys)])))
        assert _bits(fit(rows).filter(own), wanted) == _bits(wanted), f"fit: {way.__name__} the future"
        if way is add:  # A history file may well reach past the new row.
            history = ["--history", project.write("history.csv", rows.filter(~own))] * case.needs_history
            applied = project.apply(row, *history, *TOLERANT, out="out.parquet").table
            assert _bits(applied, wanted) == _bits(wanted), "apply: add the future"


def _row_to_watch(table, fitted):
    """The last of the rows with the most features, and those features.

    A row's own values will change too, so its features are the new columns and the values that it lacked.
    """
    features = [
        {name: value for name, value in made.items() if given.get(name) is None}
        for given, made in zip(table.to_dicts(), fitted.to_dicts(), strict=True)
    ]
    counts = np.array([sum(map(bool, each.values())) for each in features[:-10]])  # Leave it a future.
    assert counts.any(), "no row has a feature, so the case would show nothing"
    number = int(np.flatnonzero(counts == counts.max())[-1])
    return table[number], fitted[number].select(*features[number])


def change(future, table, time, now, keys):
    return _changed(future, ["id", time, *keys])


def add(future, table, time, now, keys):
    """Rows of every key at the very time and just after it, with ids on both sides of any other."""
    new = _changed(
        table.unique(keys, keep="first", maintain_order=True) if keys else table[0], ["id", time, *keys]
    )
    copies = [new.with_columns(pl.lit(now + DAY * days).alias(time)) for days in (0, 1)]
    if "id" not in table.columns:  # In a side table, `join` takes no two rows with one key and time.
        return pl.concat([*copies, future]).unique([*keys, time], keep="first", maintain_order=True)
    copies = [copies[0], *copies]
    return pl.concat(
        [
            future,
            *(
                each.with_columns(pl.col("id") + n)
                for each, n in zip(copies, (-1000, 1000, 2000), strict=True)
            ),
        ]
    )


def delete(future, table, time, now, keys):
    return future.clear()


def _with_future(way, table, time, now, keys):
    past = pl.col(time) < now
    return pl.concat([table.filter(past), way(table.filter(~past), table, time, now, keys)])


def _changed(table, kept):
    """Other values, large enough to swallow the last bits of any running sum that holds them."""
    others = ~cs.by_name(kept, require_all=False)
    return table.with_columns(
        (cs.float() & others) * 1e13 + 0.1, (cs.integer() & others) + 1000, (cs.string() & others) + "x"
    )


def _shuffled(table):
    return table.sample(fraction=1, shuffle=True, seed=len(table))


def _bits(row, like=None):
    values = (row if like is None else row.select(like.columns)).row(0, named=True)
    return {name: value.hex() if isinstance(value, float) else value for name, value in values.items()}


def _as_list(names):
    return [names] if isinstance(names, str) else names
