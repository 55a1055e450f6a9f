"""Seeded tables for the benchmark. The seed changes shapes and categories, not only values."""

import numpy as np
import polars as pl

STARTS = "Ash Bay Cedar Dun Elm Fair Glen Hay Iron Jay King Lang Marsh North Oak Pine Quay Rose Stone Thorn"
ENDS = "bridge bury caster field ford haven mouth stead ton wick"
CITIES = pl.Series("city", [start + end for start in STARTS.split() for end in ENDS.split()])


def with_gaps(rng, values, share):
    series = pl.Series(values)
    return series.scatter(np.flatnonzero(rng.random(len(series)) < share), None)


def zipf(rng, prefix, levels, rows):
    weights = 1 / np.arange(1, levels + 1) ** 1.1
    names = pl.Series([f"{prefix}{i}" for i in range(levels)])
    return names.gather(rng.choice(levels, rows, p=weights / weights.sum()))


def times(rng, rows):
    return (pl.Series(rng.integers(1_600_000_000, 1_700_000_000, rows)) * 1000).cast(pl.Datetime("ms"))


def orders(rng, rows, shape=None):
    """Pieces of one table share a `shape`: a generator, seeded alike, that draws the category counts."""
    shape = shape or rng
    table = {"id": np.arange(rows)}
    table["ts"] = times(rng, rows)
    for i in range(6):
        table[f"x{i}"] = with_gaps(rng, rng.normal(50 * i, 10 + i, rows).round(3), 0.05)
    for i in (6, 7):
        table[f"x{i}"] = with_gaps(rng, rng.lognormal(3, 1, rows).round(2), 0.05)
    for i in (8, 9):
        table[f"x{i}"] = with_gaps(rng, rng.poisson(3 * i, rows), 0.02)
    for i, levels in enumerate(shape.integers(3, 12, 4)):
        table[f"c{i}"] = with_gaps(rng, zipf(rng, "level", levels, rows), 0.03)
    table["merchant"] = zipf(rng, "m", int(shape.integers(15_000, 30_000)), rows)
    return table


def wide(rng, rows, columns=None):
    columns = columns or int(rng.integers(1900, 2100))
    return {f"x{i}": with_gaps(rng, rng.normal(i, 5, rows).round(2), 0.03) for i in range(columns)}


def skewed(rng, rows):
    shared = rng.normal(size=rows)
    return {
        f"x{i}": with_gaps(rng, np.exp(0.5 * shared + rng.normal(2, 0.3 + 0.05 * i, rows)).round(4), 0.05)
        for i in range(10)
    }


def reviews(rng, rows):
    words = zipf(rng, "Word", 30_000, rows * 25).reshape((rows, 25))
    return {"id": np.arange(rows), "text": words.arr.join(" ") + "."}


def panel(rng, rows):
    """The daily sales of many shops, in time order. About 3% of the shops' days have no row."""
    shops = max(min(int(rng.integers(1800, 2200)), rows // 50), 1)
    days, shop = np.divmod(np.sort(rng.permutation(int(rows * 1.03))[:rows]), shops)
    return {
        "shop": "shop" + pl.Series(shop).cast(pl.String),
        "day": pl.Series(days + 18_000).cast(pl.Date),
        "sales": rng.gamma(2, 50, rows).round(2),
    }


def visits(rng, rows, customers):
    return {"customer": rng.integers(0, customers, rows), "at": times(rng, rows)}


def purchases(rng, rows, customers):
    return visits(rng, rows, customers) | {"amount": rng.lognormal(3, 1, rows).round(2)}


def mixed(rng, rows):
    """A column of every kind that a step takes."""
    table = {f"x{i}": with_gaps(rng, rng.normal(i, 3, rows).round(3), 0.05) for i in range(10)}
    shared = rng.normal(size=rows)
    table |= {f"n{i}": np.exp(0.3 * shared + rng.normal(2, 0.5, rows)).round(4) for i in range(10)}
    city, typo = CITIES.gather(rng.integers(0, len(CITIES), rows)), pl.Series(rng.random(rows) < 0.02)
    table["city"] = city.str.slice(1).zip_with(typo, city)
    table["plan"] = zipf(rng, "p", 4, rows)
    table["text"] = zipf(rng, "Word", 30_000, rows * 12).reshape((rows, 12)).arr.join(" ") + "."
    table["tags"] = zipf(rng, "tag", 50, rows * 3).reshape((rows, 3)).arr.join(";")
    table["url"] = "https://" + zipf(rng, "site", 500, rows) + ".example/" + zipf(rng, "page", 50_000, rows)
    table["when"] = times(rng, rows)
    table["price"] = (table["n0"] * 10 + rng.lognormal(3, 1, rows)).round(2)
    table["customer"] = "c" + pl.Series(rng.integers(0, max(rows // 5, 1), rows)).cast(pl.String)
    table["coupon"] = with_gaps(rng, zipf(rng, "code", 10, rows), 0.2)
    table["amount"] = pl.Series(table["price"]).cast(pl.String)
    table["day"] = table["when"].dt.strftime("%Y-%m-%d")
    return table


def sensors(rng, rows):
    """200 columns with no missing values. Every tenth nearly repeats the one before."""
    values = rng.normal(size=(200, rows))
    values[1::10] = values[::10] + 0.1 * values[1::10]
    return {f"x{i}": column.round(3) for i, column in enumerate(values)}


def photos(rng, rows):
    return {"photo": [f"{i}.jpg" for i in range(rows)]}


def make(name, rows, seed, **options):
    rng = np.random.default_rng(seed)
    tables = {"orders": orders, "wide": wide, "skewed": skewed, "reviews": reviews, "mixed": mixed}
    tables |= {"panel": panel, "visits": visits, "purchases": purchases, "sensors": sensors, "photos": photos}
    return pl.DataFrame({**tables[name](rng, rows, **options), "y": (rng.random(rows) < 0.2).astype(int)})


def write(table, path, **options):
    if path.suffix == ".csv":
        table.lazy().sink_csv(path, datetime_format="%Y-%m-%d %H:%M:%S", **options)
    elif isinstance(table, pl.LazyFrame):
        table.sink_parquet(path)
    else:
        table.write_parquet(path)
    return path
