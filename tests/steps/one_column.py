"""One column through one chain of steps."""

import csv
import io


def chain(project, steps, train, new=None):
    """The output values, by column. Values are joined by `|`, here and in `train` and `new`."""

    def table(cells):
        return "k,x\n" + "".join(f'{row},"{cell}"\n' for row, cell in enumerate(cells.split("|")))

    path = project.fit(f"columns:\n  x: [{steps}]", table(train)).out / "train.csv"
    path = path if new is None else project.apply(table(new)).out
    columns = list(zip(*csv.reader(io.StringIO(path.read_text(encoding="utf-8"))), strict=True))[1:]
    return [(name, "|".join(cell.removesuffix(".0") for cell in cells)) for name, *cells in columns]
