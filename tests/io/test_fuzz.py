"""Damaged tables, recipes and states end in a message, never in a traceback.

PREPCLI_FUZZ=N runs N rounds of each, with other seeds than the usual ones.
"""

import copy
import gzip
import io
import json
import os
import random

import polars as pl
import pytest
import yaml

from tests.support import Project, sampled

ROUNDS = int(os.environ.get("PREPCLI_FUZZ", 0))
SEEDS = range(ROUNDS, 2 * ROUNDS) if ROUNDS else sampled(range(2))

TABLE = "id,y,n,x,c,d,t,f\n" + "".join(
    f'{i:03},{i % 2},{i * i % 17 + 1},"{i * 997:,}.5",{"abcNA"[i % 4 :][:2]},{i % 28 + 1}/03/2024,'
    f"2024-01-01T{i % 24:02}:00+01:00,{'true' if i % 3 else ''}\n"
    for i in range(30)
)
RECIPE = """\
target: y
id: id
read: {missing: {x: [-200]}, types: {n: number}, dates: day-first, timezone: UTC}
split: {test: 0.2, seed: 1}
write: {float: 64}
prepare:
  - dedupe
  - derive: {m: n * 2 + 1}
  - filter: n > 0
columns:
  x: [impute: {method: median, indicator: true, by: c}, outliers: iqr, power: yeo-johnson, scale: robust]
  n: [as_missing: [999], clip: {min: 1}, log, scale: {method: minmax, as: z}]
  c:
    - target_encode: {as: te}
    - label: {as: code}
    - extract: {pattern: '(.)', as: e}
    - rare: 2
    - one_hot
  d, t: [date_parts: [month, hour]]
  y: [replace: {0: stay, 1: go}, ordinal: [stay, go]]
finish:
  - pca: {columns: [m, z]}
  - rename: {te: mean}
"""
LIGHT_RECIPE = "columns: {x: [scale], c: [one_hot], d: [date_parts: [month]]}"
SPLINTERS = [
    *(bytes([code]) for code in b'",;\t|\r\n \0\x1a\x1f#%-.:&*![]{}\xe9\xff'),
    *(b"\r\n", b"\n\n", b'""', b"\xef\xbb\xbf", b"\xff\xfe", b"1e999", b"9" * 40, b"NaN", b"^x$", b"sep=;\n"),
]
ODD_VALUES = [
    *(
        None,
        True,
        0,
        -1,
        1,
        2,
        0.5,
        -0.0,
        1e308,
        1e-320,
        2**63,
        10**30,
        "",
        " ",
        "x",
        "c",
        "y",
        "id",
        "*",
        "(",
    ),
    *("$all", "%", "%H", "%s", "%z", "%Y%Z", "text", "number", "date", "flag", "other", "boolean", "int8"),
    *("decimal(99, 5)", "decimal(2, 9)", "time(ns, Mars)", "time(ms)", "prepare", "classes", "\0", "a\nb"),
    *([], [[]], [None], [0], ["x", "x"], [1e308, -1e308], {}, {"x": {}}, {"": ""}),
]


def splintered(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 6])):
        at = rng.randrange(len(data) + 1) if rng.random() < 0.8 else rng.randrange(20)
        start = rng.randrange(len(data) + 1)
        new = rng.choice([*rng.sample(SPLINTERS, 3), b"", data[start : start + 30], rng.randbytes(1)])
        data[at : at + rng.choice([0, 0, 1, 1, 8, 60, 10**6 * (rng.random() < 0.3)])] = new
    return bytes(data)


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def reshaped(rng, document):
    """Drops a key or an item, doubles an item, or puts in an odd value or one from elsewhere."""
    document = copy.deepcopy(document)
    every = list(places(document))
    (node, key), (other, other_key) = rng.choice(every), rng.choice(every)
    change = rng.random()
    if change < 0.25:
        del node[key]
    elif change < 0.5 and isinstance(node, list):
        node.append(node[key])
    else:
        alike = [value for value in ODD_VALUES if type(value) is type(node[key])]
        node[key] = copy.deepcopy(
            rng.choice([other[other_key], rng.choice(ODD_VALUES), *rng.sample(alike, min(len(alike), 1))])
        )
    return document


def assert_clean(result):
    assert result.status in (0, 1, 2)
    assert (result.status > 0) == ("error: " in result.stderr)


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    fitted = Project(tmp_path_factory.mktemp("fuzz")).fit(RECIPE, TABLE)
    return fitted.state, (fitted.out / "test.csv").read_text()


@pytest.mark.parametrize("seed", SEEDS)
def test_damaged_tables(project, seed):
    rng, parquet = random.Random(seed), io.BytesIO()
    pl.read_csv(TABLE.encode(), try_parse_dates=True).write_parquet(parquet, compression="uncompressed")
    project.fit(LIGHT_RECIPE, TABLE)
    text = TABLE.encode()
    others = [TABLE.replace(",", ";").encode("utf-16"), gzip.compress(text, mtime=0), parquet.getvalue()]
    for _ in range(15):
        data = splintered(rng, rng.choice([text, text, text[:150], *others]))
        flags = rng.choice([[], ["--on-bad-value", "missing", "--max-bad", "100%"], ["--rejects", "bad.csv"]])
        format = rng.choice(["csv", "parquet"])
        recipe = rng.choice(["", LIGHT_RECIPE])
        assert_clean(project.fit(recipe, data, *flags, "--format", format, out="again", status=None))
        assert_clean(project.apply(data, *flags, out=f"out.{format}", status=None))


@pytest.mark.parametrize("seed", SEEDS)
def test_damaged_recipes(project, seed):
    rng, document = random.Random(seed), yaml.safe_load(RECIPE)
    project.write("data.csv", TABLE)
    for _ in range(25):
        if rng.random() < 0.3:
            project.write("recipe.yaml", splintered(rng, RECIPE.encode()))
        else:
            project.write("recipe.yaml", yaml.safe_dump(reshaped(rng, document), sort_keys=False))
        assert_clean(project.run("fit", "recipe.yaml", "data.csv", "-o", "fitted", status=None))


@pytest.mark.parametrize("seed", SEEDS)
def test_damaged_states(project, state, seed):
    rng, (document, made) = random.Random(seed), state
    for _ in range(30):
        if rng.random() < 0.1:
            project.write("fitted/state.json", splintered(rng, json.dumps(document).encode()))
        else:
            project.write("fitted/state.json", json.dumps(reshaped(rng, document)))
        explained = project.run("explain", "fitted", status=None)
        assert_clean(explained)
        if not explained.status:
            assert_clean(project.apply(TABLE, out=rng.choice(["out.csv", "out.parquet"]), status=None))
            assert_clean(project.invert(made, status=None))


@pytest.mark.parametrize("stored", ["decimal(99, 5)", "decimal(2, 9)", "decimal(0, 0)", "time(ns, Mars)"])
def test_a_saved_type_that_cannot_exist(project, state, stored):
    document = copy.deepcopy(state[0])
    document["inputs"]["f"]["stored"] = stored
    project.write("fitted/state.json", json.dumps(document))
    assert "damaged" in project.apply(TABLE, out="out.parquet", status=2).stderr


def test_a_saved_step_with_no_columns(project, state):
    document = copy.deepcopy(state[0])
    next(step for step in document["steps"] if step["step"] == "pca")["columns"] = []
    project.write("fitted/state.json", json.dumps(document))
    assert "damaged" in project.apply(TABLE, status=2).stderr


def test_a_date_format_that_cannot_be_read(project):
    assert "dates" in project.fit("read: {dates: '%H'}", TABLE, status=2).stderr
