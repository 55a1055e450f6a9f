import datetime

import pandas as pd
import pytest

from tests.support import ROOT, SHARED, needs_shared, read

pytestmark = needs_shared
REAL = SHARED / "data/real"


def test_temperatures_have_a_row_for_each_month(project):
    data = REAL / "nasa_giss_temperature.csv"
    found = read(project.run("clean", ROOT / "recipes/temperatures.yaml", data, "-o", "long.parquet").out)
    wide = pd.read_csv(data, skiprows=3, index_col="Year", na_values="*****").iloc[:, :12]
    long = wide.set_axis(range(1, 13), axis=1).stack().dropna()
    assert found.columns == ["year", "month", "anomaly"]
    assert found.select("year", "month").rows() == list(long.index)
    assert found["anomaly"].to_list() == pytest.approx(list(long / 100))


def test_payments_and_their_rejects_add_up_to_the_printed_total(project):
    data, recipe = REAL / "london_gla_payments.csv", ROOT / "recipes/payments.yaml"
    found = read(project.run("clean", recipe, data, "-o", "paid.parquet", "--rejects", "credits.csv").out)
    credits = read(project.folder / "credits.csv")["amount"].str.replace_all("[(),]", "").cast(float)
    assert found["amount"].sum() - credits.sum() == pytest.approx(31_620_696.57, abs=0.005)
    assert found.row(0, named=True) == {
        "vendor_id": "15500142",
        "vendor_name": "LONDON BOROUGH OF SUTTON",
        "cost_element": "544075",
        "account": "GRANTS TO EXTERNAL ORGANISATIONS",
        "document_no": "5108212898",
        "amount": 3_384_952,
        "clearing_date": datetime.date(2014, 9, 25),
    }
