"""Write invented orders to data/: ten days to train on, and today's as tonight's delivery."""

import csv
from datetime import date, datetime, time, timedelta
from pathlib import Path
from random import Random
from zoneinfo import ZoneInfo

Row = dict[str, object]

ZONE = ZoneInfo("Europe/Berlin")
SHOPS: list[Row] = [{"shop": f"{n:03}", "floor_area": 80 + 37.5 * n} for n in range(1, 7)]


def orders(day: date, seed: int = 0) -> list[Row]:
    chance, rows = Random(seed), []
    for number, minute in enumerate(sorted(chance.randrange(8 * 60, 23 * 60) for _ in range(300))):
        amount, channel = chance.lognormvariate(3.5, 0.6), chance.choice(["phone", "store", "web"])
        rows.append(
            {
                "order_id": f"{day:%y%m%d}-{number:03}",
                "ordered_at": datetime.combine(day, time(*divmod(minute, 60)), ZONE).isoformat(),
                "shop": chance.choice(SHOPS)["shop"],
                "channel": channel,
                "items": chance.randint(1, 5),
                "amount": f"{amount:.2f}",
                "returned": int(chance.random() < amount / 200 + 0.3 * (channel == "web")),
            }
        )
    return rows


def history(last: date) -> list[Row]:
    return [row for back in range(10, 0, -1) for row in orders(last - timedelta(back - 1), seed=back)]


def delivery(day: date, seed: int = 0) -> list[Row]:
    """Nothing has been sent back yet."""
    return [{name: value for name, value in row.items() if name != "returned"} for row in orders(day, seed)]


def write(path: Path, rows: list[Row]) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    today = datetime.now(ZONE).date()
    write(Path("data/shops.csv"), SHOPS)
    write(Path("data/train.csv"), history(today - timedelta(1)))
    write(Path("data/tonight.csv"), delivery(today))
