"""Fits and applies states with a released build, and packs them. README.md describes the archive.

python tests/states/make.py CHECKOUT tests/states/format-1/released.tar.xz
"""

import io
import json
import os
import runpy
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import polars as pl
import tables

NEW_ROWS = 20
LOCAL_FORMATS = (
    "columns:\n  weight, price: [scale]\n  due, sent: [date_parts: [day, hour]]\n  town: [one_hot]\n"
)
PYTHON = {
    "steps": "from prepcli.steps.registry import *; import json; "
    "print(json.dumps({name: step_type(name).example for name in MODULES}))",
    "pickle": "import pickle, prepcli, pathlib; "
    "pathlib.Path('state.pickle').write_bytes(pickle.dumps(prepcli.load('state.json')))",
}


class Release:
    def __init__(self, checkout, root):
        self.checkout, self.root = checkout, root

    def run(self, program, *arguments, folder=".", check=True):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [self.checkout / ".venv/bin" / program, *arguments]
        done = subprocess.run(
            command, cwd=self.root / folder, env=environment, capture_output=True, text=True
        )
        assert not (check and done.returncode), f"{folder}: {done.stderr}"
        return done.stdout

    def keep(self, name, recipe, train, new):
        """`train` and `new` are CSV text. Only `new` is kept."""
        folder = self.root / name
        folder.mkdir(parents=True)
        for file, text in {"recipe.yaml": recipe, "data.csv": train, "input.csv": new}.items():
            (folder / file).write_text(text, encoding="utf-8")
        self.run("prepcli", "fit", "recipe.yaml", "data.csv", "-o", ".", "--state-only", folder=name)
        (folder / "data.csv").unlink()
        self.run("prepcli", "apply", "state.json", "input.csv", "-o", "expected.csv", folder=name)
        # Many steps have no inverse, and then nothing is written.
        self.run(
            "prepcli", "invert", "state.json", "expected.csv", "-o", "inverted.csv", folder=name, check=False
        )


def sample(checkout, name, new=None):
    train, new = (
        (checkout / "sample_data" / each).read_text(encoding="utf-8") for each in (name, new or name)
    )
    return train, "".join(new.splitlines(keepends=True)[: NEW_ROWS + 1])


def labelled(new):
    """Where a recipe has no target, `churned` is a feature. The added text suits `embed` and `url_parts`."""
    text = pl.col("last_ticket") + " about the late parcel https://www.example.com/" + pl.col("customer_id")
    table = pl.read_csv(new.encode(), infer_schema=False)
    return table.with_columns(churned=pl.int_range(pl.len()) % 2, last_ticket=text).write_csv()


def made_up(make_row, **options):
    table = tables.table(make_row, 200 + NEW_ROWS)
    return [part.write_csv(**options) for part in (table.head(200), table.tail(NEW_ROWS))]


def fill(release):
    checkout, root = release.checkout, release.root
    customers = sample(checkout, "customers.csv", "customers_next_month.csv")
    runpy.run_path(str(checkout / "tests/steps/small_model.py"))["write"](root)
    (root / "tables").mkdir()
    for name in ("plans.csv", "credit_scores.csv"):
        (root / "tables" / name).write_bytes((checkout / "sample_data" / name).read_bytes())

    for name, recipe in json.loads(release.run("python", "-c", PYTHON["steps"])).items():
        recipe = recipe.replace("plans.csv", "../../tables/plans.csv")
        recipe = recipe.replace("Xenova/all-MiniLM-L6-v2", "../../model")
        release.keep(f"steps/{name}", recipe + "\n", customers[0], labelled(customers[1]))

    samples = {
        "customers": customers,
        "pixels": sample(checkout, "shapes.csv"),
        "point_in_time": sample(checkout, "loans.csv"),
    }
    for path in sorted(checkout.glob("recipes/*.yaml")):
        recipe = path.read_text(encoding="utf-8").replace("../sample_data/", "../../tables/")
        release.keep(
            f"recipes/{path.stem}", recipe, *samples.get(path.stem) or made_up(getattr(tables, path.stem))
        )
    release.run("python", "-c", PYTHON["pickle"], folder="recipes/customers")
    release.keep("reading/local_formats", LOCAL_FORMATS, *made_up(tables.orders, separator=";"))


def pack(root, archive):
    """With no times or owners. Files of one name lie together, which compresses best."""
    with tarfile.open(archive, "w:xz") as tar:
        for path in sorted(filter(Path.is_file, root.rglob("*")), key=lambda path: (path.name, path)):
            entry = tarfile.TarInfo(path.relative_to(root).as_posix())
            entry.size = path.stat().st_size
            tar.addfile(entry, io.BytesIO(path.read_bytes()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        fill(Release(Path(sys.argv[1]).absolute(), Path(scratch)))
        pack(Path(scratch), sys.argv[2])
