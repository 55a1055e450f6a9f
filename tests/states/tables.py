"""Made-up tables with the columns of the public files that some shipped recipes are written for."""

import random
from datetime import date, datetime, timedelta

import polars as pl

QUALITIES = ["Po", "Fa", "TA", "Gd", "Ex"]


def bike_demand(rng, row):
    day = date(2011, 1, 1) + timedelta(days=row // 3)
    casual, registered = rng.randint(0, 60), rng.randint(1, 300)
    return {
        "instant": row + 1,
        "dteday": day.isoformat(),
        "season": rng.randint(1, 4),
        "yr": 0,
        "mnth": day.month,
        "hr": row % 3 * 8 + rng.randint(0, 7),
        "holiday": int(rng.random() < 0.1),
        "weekday": day.isoweekday() % 7,
        "weathersit": rng.randint(1, 3),
        **{name: round(rng.random(), 2) for name in ("temp", "atemp", "hum", "windspeed")},
        "casual": casual,
        "registered": registered,
        "cnt": casual + registered,
    }


def churn(rng, row):
    months, charge = rng.choice([0, *range(1, 72, 6)]), round(rng.uniform(20, 110), 2)
    internet, phone = rng.choice(["DSL", "Fiber optic", "No"]), rng.choice(["Yes", "Yes", "No"])
    add_ons = ("OnlineSecurity", "OnlineBackup", "DeviceProtection", "TechSupport", "StreamingTV")
    return {
        "customerID": f"C-{row:04}",
        "tenure": months,
        "PhoneService": phone,
        "MultipleLines": rng.choice(["Yes", "No"]) if phone == "Yes" else "No phone service",
        "InternetService": internet,
        **{n: "No internet service" if internet == "No" else rng.choice(["Yes", "No"]) for n in add_ons},
        "Contract": rng.choice(["Month-to-month", "One year", "Two year"]),
        "MonthlyCharges": charge,
        "TotalCharges": f"{months * charge:.2f}" if months else " ",
        "Churn": rng.choice(["Yes", "No", "No"]),
    }


def house_prices(rng, row):
    built = rng.randint(1900, 2005)
    categories = {
        "Alley Fence MiscFeature GarageType": ["NA", "One", "Other kind"],
        "ExterQual ExterCond HeatingQC KitchenQual": QUALITIES,
        "BsmtQual BsmtCond FireplaceQu GarageQual GarageCond PoolQC": ["NA", *QUALITIES],
        "BsmtExposure": ["NA", "No", "Mn", "Av", "Gd"],
        "BsmtFinType1 BsmtFinType2": ["NA", "Unf", "Rec", "GLQ"],
        "GarageFinish": ["NA", "Unf", "RFn", "Fin"],
        "Functional": ["Typ", "Mod", "Min1"],
        "MasVnrType": ["None", "None", "Stone", "Stone", "NA"],
        "Electrical": ["Breakers", "Breakers", "Fuses", "NA"],
        "Neighborhood": ["North", "East", "South", "West"],
        "MSSubClass": [20, 20, 20, 60, 60, 60, 190],
    }
    areas = "LotFrontage MasVnrArea BsmtFinSF1 BsmtFinSF2 BsmtUnfSF TotalBsmtSF GarageArea"
    return {
        "Id": row + 1,
        **{name: str(rng.choice(values)) for names, values in categories.items() for name in names.split()},
        **{name: "NA" if rng.random() < 0.1 else str(rng.randint(0, 900)) for name in areas.split()},
        **{name: rng.randint(400, 3000) for name in ("LotArea", "GrLivArea", "1stFlrSF", "2ndFlrSF")},
        "YearBuilt": built,
        "GarageYrBlt": str(rng.choice([built, built + 1, "NA", 2207])),
        "YrSold": rng.randint(2006, 2010),
        "SalePrice": rng.randint(60, 400) * 1000,
    }


def tagged_text(rng, row):
    topics = {
        "vision": "Detecting objects",
        "language": "Parsing <b>sentences</b>",
        "graphs": "Walking nodes",
    }
    (tag,) = rng.choices(list(topics), [9, 9, 1])
    return {
        "id": row + 1,
        "created_on": f"2020-02-{row % 28 + 1:02} 06:43:18",
        "title": topics[tag] + rng.choice([" quickly", " with networks", ", and testing a network"]),
        "description": rng.choice([None, "See https://example.com/a", "Trained models &amp; tutorials."]),
        "tag": tag,
    }


def titanic(rng, row):
    title = rng.choice(["Mr", "Mr", "Mr", "Mrs", "Mrs", "Miss", "Miss", "Dr"])
    return {
        "PassengerId": row + 1,
        "Survived": rng.randint(0, 1),
        "Pclass": rng.randint(1, 3),
        "Name": f"Passenger, {title}. Number {row}",
        "Sex": "male" if title in ("Mr", "Dr") else "female",
        "Age": None if rng.random() < 0.2 else rng.randint(1, 70),
        "SibSp": rng.randint(0, 3),
        "Parch": rng.randint(0, 2),
        "Ticket": f"T {rng.randint(100, 140)}",
        "Fare": round(rng.lognormvariate(3, 1), 2),
        "Cabin": rng.choice([None, None, f"C{row}"]),
        "Embarked": rng.choice(["S", "S", "S", "C", "Q", None]),
    }


def orders(rng, row):
    """Not for a shipped recipe: values that are written in a local format."""
    time = datetime(2024, 1, 1) + timedelta(hours=7 * row)
    return {
        "weight": f"{rng.uniform(1, 9):.2f}".replace(".", ","),
        "price": f"{rng.uniform(5, 500):.2f} €".replace(".", ","),
        "due": f"{time:%d/%m/%y}",
        "sent": f"{time:%Y-%m-%dT%H:%M:%S}+01:00",
        "town": rng.choice(["Zürich", "Genève", "Bern"]),
    }


def table(make_row, rows):
    rng = random.Random(1)
    return pl.DataFrame([make_row(rng, row) for row in range(rows)], infer_schema_length=None)
