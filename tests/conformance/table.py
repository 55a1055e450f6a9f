"""The one table that every case runs on. Its rows are train, train, train, validation, train, test ..."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

ROWS = 60
TARGETS = ("churned", "species", "price")  # Two classes, three classes, a number.
TEXTS = ("colour", "town", "remark", "tags", "link", "serial")

_WORDS = "the a and running runs ran parcel parcels late early broken thanks Refund café 東京 42".split()  # noqa: SIM905
_TOWNS = ["Amsterdam"] * 9 + ["Bergen"] * 7 + ["Coimbra"] * 5 + ["Amsterdan", "Dijon", "Évora", "Fulda"]


def make_table():
    rng, row = np.random.default_rng(0), np.arange(ROWS)

    def with_missing(values, every, first):
        return [None if index % every == first else value for index, value in enumerate(list(values))]

    def pick(values):
        return rng.choice(values, ROWS).tolist()

    def joined(values, most, separator):
        return [separator.join(rng.choice(values, rng.integers(1, most), replace=False)) for _ in row]

    height, start = rng.normal(170, 10, ROWS).round(2), datetime(2021, 1, 1)
    income = rng.lognormal(10, 1.2, ROWS).round(2)
    colour, town = with_missing(pick(["red", "green", "blue"]), 13, 1), pick(_TOWNS)
    colour[3], town[5] = "mauve", "Zagreb"  # Categories that train never sees.
    income[[2, 9]] = 2e6, 3e6
    remarks = [f"{words}{end}" for words, end in zip(joined(_WORDS, 8, " "), pick(_ENDINGS), strict=True)]
    columns = {
        "id": row + 1,
        "part": ["train", "train", "train", "validation", "train", "test"] * (ROWS // 6),
        "clock": [start + timedelta(days=int(day)) for day in row],  # The `time` role, if a case has one.
        "memo": pick(["keep me", "as, it", 'came "in"']),  # No case touches it.
        "height": height,
        "weight": (height * 0.9 - 80 + rng.normal(0, 2, ROWS)).round(2),  # Correlated with height.
        "change": rng.normal(0, 3, ROWS).round(3),  # Of both signs.
        "income": income,  # Positive and skewed, with outliers.
        "visits": rng.poisson(1.5, ROWS),  # Whole numbers, with zeros and ties.
        "age": with_missing(rng.integers(18, 80, ROWS).tolist(), 7, 2),
        "rating": with_missing(rng.uniform(1, 5, ROWS).round(2).tolist(), 5, 3),
        "seldom": [
            value if index % 5 == 0 else None for index, value in enumerate(rng.random(ROWS).tolist())
        ],
        "steady": [7.5] * ROWS,
        "colour": colour,  # Three categories, and missing values.
        "grade": pick(["low", "mid", "high"]),  # No missing values, and none unseen.
        "town": town,  # Common and rare categories, and a typo.
        "member": with_missing(pick([True, False]), 11, 4),
        "joined": with_missing(
            [start - timedelta(minutes=int(n)) for n in rng.integers(0, 10**6, ROWS)], 17, 6
        ),
        "remark": with_missing(remarks, 19, 7),
        "tags": with_missing(joined(["ml", "nlp", "vision", "audio", "graphs"], 4, ";"), 14, 8),
        "link": with_missing(
            pick([f"https://{host}/a/b.html?q=1" for host in ("example.com", "www.example.org")]), 9, 0
        ),
        "serial": [f"{kind}-{rng.integers(1000)}" for kind in pick(["AB", "CD", "x"])],
        **{f"px_{index}": rng.integers(0, 256, ROWS) for index in range(9)},  # An image of 3 by 3.
        "churned": np.where(height + rng.normal(0, 6, ROWS) > 173, "yes", "no"),
        "species": pick(["cat", "cat", "dog", "emu"]),
        "price": (height * 3 + rng.normal(0, 20, ROWS)).round(2),
    }
    return pl.DataFrame(columns)


_ENDINGS = ["", ".", "!  <b>Why?</b>", ", see https://example.com/x"]
