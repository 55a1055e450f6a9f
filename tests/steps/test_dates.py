from datetime import datetime, timedelta

PARTS = {
    "year": lambda time: time.year,
    "month": lambda time: time.month,
    "day": lambda time: time.day,
    "weekday": datetime.weekday,
    "quarter": lambda time: (time.month + 2) // 3,
    "week": lambda time: time.isocalendar().week,
    "day_of_year": lambda time: time.timetuple().tm_yday,
    "hour": lambda time: time.hour,
    "minute": lambda time: time.minute,
    "weekend": lambda time: int(time.weekday() >= 5),
}
STARTS = datetime(1899, 12, 25), datetime(1969, 12, 25), datetime(2020, 12, 25), datetime(2400, 2, 20)
TIMES = [start + timedelta(days=step * step / 3, minutes=step) for start in STARTS for step in range(35)]


def test_every_part_is_as_pythons(project):
    train = project.fit(f"columns: {{t: [date_parts: [{', '.join(PARTS)}]]}}", {"t": TIMES}).train
    assert train.to_dict(as_series=False) == {f"t_{name}": list(map(f, TIMES)) for name, f in PARTS.items()}


def test_the_default_parts_of_the_date_columns(project):
    train = project.fit("finish: [date_parts]", "t,n\n2024-02-29,2024\n,1\n").train
    assert train.columns == ["t_year", "t_month", "t_day", "t_weekday", "n"]
    assert train.rows() == [(2024, 2, 29, 3, 2024), (None, None, None, None, 1)]
