"""The steps on categories."""

import polars as pl
from rapidfuzz import fuzz, process
from sklearn import preprocessing as pre
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks.rivals.polars_files import split
from benchmarks.rivals.steps import each_part, estimator, with_columns

CITY, PLAN = pl.col("city"), pl.col("plan")


def impute_mode_by(frame):
    def fit(train):
        known = train.drop_nulls("coupon")
        modes = known.group_by("customer").agg(pl.col("coupon").mode().min())
        own = pl.col("customer").replace_strict(modes["customer"], modes["coupon"], default=None)
        return pl.coalesce("coupon", own, pl.lit(known["coupon"].mode().min()))

    return with_columns(frame, fit)


def _counts(train, **options):
    return train["city"].value_counts(sort=True, **options)


def rare(frame):
    def fit(train):
        return (
            pl.when(CITY.is_in(_counts(train)["city"].head(50).to_list()))
            .then(CITY)
            .otherwise(pl.lit("other"))
        )

    return with_columns(frame, fit)


def replace(frame):
    return split(frame.with_columns(PLAN.replace({"p0": "free", "p1": "free"})))


def one_hot(frame):
    return estimator(frame, pre.OneHotEncoder(sparse_output=False, dtype="uint8", handle_unknown="ignore"))


def ordinal(frame):
    return split(frame.with_columns(PLAN.replace_strict({"p0": 0, "p1": 1, "p2": 2, "p3": 3})))


def label(frame):
    return estimator(frame, pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1))


def category(frame):
    return with_columns(frame, lambda train: CITY.cast(pl.Enum(train["city"].unique().sort()), strict=False))


def frequency(frame):
    return with_columns(frame, lambda train: CITY.replace_strict(*_counts(train, normalize=True), default=0))


def hash(frame):
    hasher = FeatureHasher(32, input_type="string", alternate_sign=False, dtype="float32")
    return estimator(frame.with_columns(pl.concat_list(CITY)), hasher, "city")


def target_encode(frame):
    return estimator(frame, pre.TargetEncoder())


def woe(frame):
    def fit(train):
        counts = train.group_by("city").agg(events=pl.sum("y"), others=pl.len() - pl.sum("y"))
        events, others = ((pl.col(name) + 0.5) / pl.sum(name) for name in ("events", "others"))
        return CITY.replace_strict(*counts.select("city", (events / others).log()), default=0)

    return with_columns(frame, fit)


def multi_hot(frame):
    model = CountVectorizer(token_pattern="[^;]+", lowercase=False, binary=True, dtype="uint8")
    return estimator(frame, model, "tags")


def similarity(frame):
    """The distinct values are scored, and joined to the rows."""

    def grams(text):
        padded = f" {text.lower()} "
        return {padded[i : i + n] for n in (2, 3, 4) for i in range(len(padded) - n + 1)}

    cities = frame["city"].unique()
    each = [grams(city) for city in cities]

    def fit(train):
        prototypes = {city: grams(city) for city in _counts(train)["city"].head(30)}
        scores = {name: [len(a & b) / len(a | b) for b in each] for name, a in prototypes.items()}
        table = pl.DataFrame({"city": cities, **scores})
        return lambda part: part.join(table, "city", "left", maintain_order="left").drop("city")

    return each_part(frame, fit)


def fix_typos(frame):
    def fit(train):
        counts, fixes = dict(_counts(train).iter_rows()), {}
        for city in frame["city"].unique():
            common = [other for other, count in counts.items() if count >= 5 * counts.get(city, 1)]
            if found := process.extractOne(city, common, scorer=fuzz.ratio, score_cutoff=80):
                fixes[city] = found[0]
        return CITY.replace(fixes)

    return with_columns(frame, fit)
