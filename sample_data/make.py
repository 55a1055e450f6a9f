"""Make the sample tables: `python sample_data/make.py [FOLDER]`. Every row is invented.

To add a table, write a function from a `Random` to rows, and list it in TABLES.
"""

import csv
import math
import sys
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from pathlib import Path
from random import Random

Row = dict[str, object]

PRICES = {"basic": 12, "standard": 29, "premium": 59}
PLAN_RISK = {"basic": 0.5, "standard": 0.0, "premium": -0.6}
CHANNEL_RISK = {"search": 0.0, "social": 0.6, "referral": -0.7, "email": 0.1, "partner": -0.2, "": 0.0}
COUNTRIES = ["US", "GB", "DE", "FR", "BR", "CA", "ES", "NA", "MX", "NL", "SE", "PT", "NO"]
COUNTRIES += ["ZA", "IE", "PL", "AU", "JP", "CH", "DK", "NZ", "CL", "KE", "FI", "IS"]
CITY_STARTS = ["Ash", "Clear", "Grün", "Elm", "Pré", "Stone", "Sjö", "Fair", "Oak", "Mill", "Río", "Fern"]
CITY_STARTS += ["North", "Red", "West"]
CITY_ENDS = ["ford", "haven", "mont", "bourg", "wick", "dal", "port", "stad", "ville", " Bay"]
CITIES = [start + end for end in CITY_ENDS for start in CITY_STARTS]
CALM_TICKETS = [
    "How do I change my address?",
    "Need a copy of my invoice, thanks",
    "Password reset, all fine now",
    "Asked about upgrading",
    'Where is the "export" button?',
]
ANGRY_TICKETS = [
    "Charged twice, want a refund",
    "Too expensive, thinking of leaving",
    "App keeps crashing, third time this week",
    "Still no reply, please cancel",
    "Slow, unreliable connection",
]


# Python promises the same stream in every version for `random()` alone, so all draws are built on it.
def normal(chance: Random) -> float:
    return sum(chance.random() for _ in range(12)) - 6


def below(chance: Random, limit: int) -> int:
    return int(chance.random() * limit)


def pick(chance: Random, choices: Sequence[str], weights: Sequence[float] | None = None) -> str:
    weights = weights or [1] * len(choices)
    # The earliest of exponential clocks is a weighted draw.
    return min(zip(choices, weights, strict=True), key=lambda c: -math.log(1 - chance.random()) / c[1])[0]


def customer(chance: Random, number: int, signed_up: date) -> Row:
    age = round(18 + 22 * math.exp(0.45 * normal(chance)) - 4 * chance.random())
    wealth = 0.55 * normal(chance) + 0.008 * (age - 40)
    plan = pick(chance, list(PRICES), [4.5 * math.exp(-wealth), 3.5, 1.8 * math.exp(wealth)])
    country = pick(chance, COUNTRIES, [rank**-1.3 for rank in range(1, len(COUNTRIES) + 1)])
    # Each city lies in one country.
    city = pick(chance, CITIES[COUNTRIES.index(country) :: len(COUNTRIES)])
    channel = pick(chance, list(CHANNEL_RISK), [32, 22, 17, 13, 9, 7])
    spend = PRICES[plan] * math.exp(0.2 * normal(chance)) * (15 if chance.random() < 0.01 else 1)
    trouble = chance.random() ** 2
    calls = sum(chance.random() < 0.04 + 0.4 * trouble for _ in range(9))
    angry = chance.random() < trouble
    ticket = pick(chance, ANGRY_TICKETS if angry else CALM_TICKETS)
    autopay = chance.random() < 0.6
    years = (date(2025, 1, 1) - signed_up).days / 365
    risk = -1.25 + PLAN_RISK[plan] + CHANNEL_RISK[channel] + 0.4 * calls + 0.8 * angry
    risk -= 1.0 * autopay + 0.3 * years + 0.02 * (age - 40) + 0.4 * wealth
    age_fault = chance.random()
    return {
        "customer_id": f"{number:06}",
        "signed_up": signed_up.isoformat(),
        "age": "" if age_fault < 0.08 else 999 if age_fault < 0.085 else min(age, 88),
        "income": "N/A" if chance.random() < 0.06 else f"${round(520 * math.exp(wealth)) * 100:,}",
        "plan": plan,
        "country": country,
        "city": city,
        "channel": channel,
        "monthly_spend": f"{spend:.2f}",
        "support_calls": calls,
        "autopay": "true" if autopay else "false",
        "last_ticket": ticket if calls and chance.random() < 0.65 else "",
        "churned": int(chance.random() < 1 / (1 + math.exp(-risk))),
    }


def sign_ups(chance: Random, count: int, first_number: int, first_day: date, days: int) -> list[Row]:
    offsets = sorted(below(chance, days) for _ in range(count))
    return [
        customer(chance, n, first_day + timedelta(offset)) for n, offset in enumerate(offsets, first_number)
    ]


def customers(chance: Random) -> list[Row]:
    rows = sign_ups(chance, 2000, 1, date(2021, 1, 1), 1461)
    for place in range(1900, 0, -160):  # A dozen rows that were exported twice.
        rows.insert(place + 1 + below(chance, 50), rows[place])
    return rows


def customers_next_month(chance: Random) -> list[Row]:
    rows = sign_ups(chance, 300, 2001, date(2025, 1, 1), 31)
    for row in rows[20::25]:
        row["channel"] = "podcast"
    for row in [row for row in rows if row["plan"] == "premium"][::10]:
        row["plan"] = "Premium"
    order = ["customer_id", *sorted(rows[0].keys() - {"customer_id", "churned"})]
    return [{name: row[name] for name in order} for row in rows]


def plans(chance: Random) -> list[Row]:
    return [{"plan": plan, "list_price": PRICES[plan], "seats": 3**rank} for rank, plan in enumerate(PRICES)]


def credit_scores(chance: Random) -> list[Row]:
    rows: list[Row] = []
    for number in range(1, 61):
        score, day = 650 + 60 * normal(chance), date(2023, 10, 1) + timedelta(below(chance, 150))
        while day.year < 2025:
            rows.append({"borrower": f"B{number:02}", "scored_on": day.isoformat(), "score": round(score)})
            score, day = score + 25 * normal(chance), day + timedelta(30 + below(chance, 90))
    return rows


def loans(chance: Random) -> list[Row]:
    scores = credit_scores(Random("credit_scores.csv"))
    rows: list[Row] = []
    for number, offset in enumerate(sorted(below(chance, 366) for _ in range(400)), 1):
        borrower, day = f"B{1 + below(chance, 62):02}", (date(2024, 1, 1) + timedelta(offset)).isoformat()
        known = [
            row["score"] for row in scores if row["borrower"] == borrower and str(row["scored_on"]) < day
        ]
        amount = round(40 * math.exp(0.7 * normal(chance))) * 100
        risk = -1.6 - 0.02 * (float(str(known[-1])) - 650 if known else -20) + 0.4 * math.log(amount / 4000)
        late = int(chance.random() < 1 / (1 + math.exp(-risk)))
        rows.append(
            {"loan_id": number, "borrower": borrower, "applied_on": day, "amount": amount, "late": late}
        )
    return rows


def shapes(chance: Random) -> list[Row]:
    # How far a point is from each shape's line, when that is centred on 0.
    distances: dict[str, Callable[[float, float], float]] = {
        "ring": lambda y, x: abs(math.hypot(y, x) - 2.2),
        "cross": lambda y, x: min(abs(y), abs(x)) + max(abs(y) - 2.5, abs(x) - 2.5, 0),
        "bar": lambda y, x: abs(y) + max(abs(x) - 2.5, 0),
    }
    rows: list[Row] = []
    for number in range(1, 151):
        shape, top, left = pick(chance, list(distances)), 3 + chance.random(), 3 + chance.random()
        ink = 170 + 70 * chance.random()
        row: Row = {"image_id": number, "shape": shape}
        for place in range(64):
            distance = distances[shape](place // 8 - top, place % 8 - left)
            row[f"pixel_{place}"] = round(ink * max(1 - distance / 1.2, 0) + 12 * chance.random())
        rows.append(row)
    return rows


def rental_hours(chance: Random) -> list[Row]:
    """Six weeks and a day, with the columns of the UCI Bike Sharing data."""
    rows: list[Row] = []
    popularity = 1.0
    for offset in range(43):
        day = date(2024, 4, 22) + timedelta(offset)
        is_holiday = day == date(2024, 5, 27)
        is_working = day.weekday() < 5 and not is_holiday
        popularity *= math.exp(0.01 + 0.06 * normal(chance))
        warmth, weather = 0.5 + 0.08 * normal(chance), int(pick(chance, "123", [6, 3, 1]))
        for hour in range(24):
            if hour == 3 and chance.random() < 0.1:  # An hour with no rentals has no row.
                continue
            peaks = [(8, 1.2, 260), (17.5, 1.8, 300), (13, 4, 90)] if is_working else [(14, 4, 280)]
            usual = 6 + sum(top * math.exp(-(((hour - at) / width) ** 2) / 2) for at, width, top in peaks)
            temp = warmth + 0.1 * math.sin((hour - 9) * math.pi / 12)
            count = math.ceil(
                usual * popularity * (0.8 + temp - 0.25 * weather) * math.exp(0.12 * normal(chance))
            )
            casual = round(count * (0.15 if is_working else 0.4))
            rows.append(
                {
                    "instant": len(rows) + 1,
                    "dteday": day.isoformat(),
                    "season": 2,
                    "yr": 0,
                    "mnth": day.month,
                    "hr": hour,
                    "holiday": int(is_holiday),
                    "weekday": day.isoweekday() % 7,
                    "workingday": int(is_working),
                    "weathersit": weather,
                    "temp": f"{temp:.2f}",
                    "hum": f"{0.3 + 0.15 * weather + 0.2 * chance.random():.2f}",
                    "casual": casual,
                    "registered": count - casual,
                    "cnt": count,
                }
            )
    return rows


def rentals(chance: Random) -> list[Row]:
    rows = rental_hours(chance)
    return [row for row in rows if row["dteday"] != rows[-1]["dteday"]]


def rentals_tomorrow(chance: Random) -> list[Row]:
    rows = rental_hours(Random("rentals.csv"))
    known = [name for name in rows[0] if name not in ("casual", "registered", "cnt")]
    return [{name: row[name] for name in known} for row in rows if row["dteday"] == rows[-1]["dteday"]]


def orders(chance: Random) -> list[Row]:
    rows: list[Row] = []
    for number in range(1, 81):
        days_apart, basket = 22 * math.exp(0.7 * normal(chance)), 40 * math.exp(0.5 * normal(chance))
        day, last_day = 90 * chance.random(), min(120 + 500 * chance.random(), 366)
        while (day := day - days_apart * math.log(1 - chance.random())) < last_day:
            at = datetime(2024, 1, 1) + timedelta(minutes=int(day * 1440))
            amount = basket * math.exp(0.4 * normal(chance))
            returned = int(chance.random() < 0.12 * (amount / basket) ** 2)
            rows.append(
                {
                    "shopper": f"S{number:02}",
                    "ordered_at": str(at),
                    "amount": f"{amount:.2f}",
                    "returned": returned,
                }
            )
    rows.sort(key=lambda row: str(row["ordered_at"]))
    return [{"order_id": number, **row} for number, row in enumerate(rows, 1)]


def shopper_months(chance: Random) -> list[Row]:
    active = {(row["shopper"], str(row["ordered_at"])[:7]) for row in orders(Random("orders.csv"))}
    return [
        {"shopper": shopper, "day": f"{month}-01", "ordered": int((shopper, month) in active)}
        for month in (f"2024-{number:02}" for number in range(3, 13))
        for shopper in (f"S{number:02}" for number in range(1, 81))
    ]


def coupons(chance: Random) -> list[Row]:
    placed = [(row["shopper"], str(row["ordered_at"])) for row in orders(Random("orders.csv"))]
    rows: list[Row] = []
    for number, offset in enumerate(sorted(below(chance, 270) for _ in range(300)), 1):
        shopper, day = f"S{1 + below(chance, 80):02}", date(2024, 4, 1) + timedelta(offset)
        recent = sum(who == shopper and str(day - timedelta(90)) < at < str(day) for who, at in placed)
        percent = int(pick(chance, ["5", "10", "20"]))
        redeemed = int(chance.random() < 1 / (1 + math.exp(2.5 - 0.3 * recent - 0.06 * percent)))
        rows.append(
            {
                "coupon_id": number,
                "shopper": shopper,
                "sent_on": str(day),
                "percent": percent,
                "redeemed": redeemed,
            }
        )
    return rows


def freezers(chance: Random) -> list[Row]:
    rows: list[Row] = []
    for hour in range(21 * 24):
        at = datetime(2024, 7, 1) + timedelta(hours=hour)
        for freezer, usual in (("A", -18), ("B", -24)):
            door_is_ajar = freezer == "B" and at.day == 20 and 6 <= at.hour < 18
            celsius = usual + (1.7 + 0.2 * normal(chance) if door_is_ajar else normal(chance))
            rows.append({"freezer": freezer, "read_at": str(at), "celsius": f"{celsius:.1f}"})
    return rows


TABLES: dict[str, Callable[[Random], list[Row]]] = {
    "customers.csv": customers,
    "customers_next_month.csv": customers_next_month,
    "plans.csv": plans,
    "loans.csv": loans,
    "credit_scores.csv": credit_scores,
    "shapes.csv": shapes,
    "rentals.csv": rentals,
    "rentals_tomorrow.csv": rentals_tomorrow,
    "orders.csv": orders,
    "shopper_months.csv": shopper_months,
    "coupons.csv": coupons,
    "freezers.csv": freezers,
}


def write_tables(folder: Path) -> None:
    for name, make in TABLES.items():
        rows = make(Random(name))  # Each table has its own seed, so a new one changes no other.
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


if __name__ == "__main__":
    write_tables(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
