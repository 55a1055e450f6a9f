import itertools
import tracemalloc
import zlib

import numpy as np
import polars as pl
import pytest

from prepcli.data.errors import DataError
from prepcli.data.random import GOLDEN, random_bits
from prepcli.split.keys import Keys, RowGroups, stable_hash
from prepcli.split.methods import LEFT_OUT, TEST, TRAIN, VALIDATION, folds, split

seeds = pytest.mark.parametrize("seed", range(8))


def runs(sizes, dtype=np.uint64):
    return np.repeat(np.arange(len(sizes)), sizes).astype(dtype)


def groups(sizes, classes=None):
    units = runs(sizes)
    return Keys(len(units), None if classes is None else np.array(classes, np.uint8)[units], group_ids=units)


def parts_of(method, keys, validation=0.15, test=0.15, seed=0, gap=0):
    return split(method, keys, validation, test, seed, gap)[0]


def sizes_of(*arguments, **options):
    return np.bincount(parts_of(*arguments, **options)).tolist()


def wanted(rows):
    held = -(-rows * 15 // 100)
    return [rows - 2 * held, held, held]


def together(units, labels):
    return len(np.unique(units)) == pl.DataFrame([units, labels.astype(np.uint64)], orient="col").n_unique()


def unevenness(classes, labels):
    """The most rows by which a class in a part is off its share."""
    table = np.zeros((int(classes.max()) + 1, int(labels.max()) + 1))
    np.add.at(table, (classes, labels), 1)
    return np.abs(table - np.outer(table.sum(axis=1), table.sum(axis=0)) / len(labels)).max()


def with_copies(seed):
    random = np.random.default_rng(seed)
    rows = int(random.integers(200, 2000))
    units = np.arange(rows, dtype=np.uint64)
    units[: rows // 5] = random.integers(rows // 5, rows // 3, rows // 5)
    units = random.permutation(units)
    return Keys(rows, (random.random(rows) ** 2 * 5).astype(np.uint8)[units], group_ids=units)


def with_groups(seed, count=150):
    random = np.random.default_rng(seed)
    units = random.permutation(runs(random.integers(1, 30, count)))
    classes = random.random(len(units)) < random.random(count)[units] ** 3
    return Keys(len(units), classes.astype(np.uint8), group_ids=units)


@pytest.mark.parametrize("method", ["random", "stratified", "group", "time"])
@pytest.mark.parametrize(
    ("rows", "validation", "test", "sizes"),
    [(891, 0, 0.2, [712, 0, 179]), (100, 0.07, 0, [93, 7]), (3, 0.15, 0.15, [1, 1, 1]), (1, 0, 0, [1])],
)
def test_sizes_are_ceilings_in_decimal_arithmetic(method, rows, validation, test, sizes):
    keys = Keys(
        rows, numbers=np.arange(rows) / 2, group_ids=np.arange(rows, dtype=np.uint64), times=np.arange(rows)
    )
    parts, notes = split(method, keys, validation, test, 0)
    assert (np.bincount(parts).tolist(), parts.dtype, notes) == (sizes, np.uint8, [])


@seeds
def test_copies_stay_together_at_no_cost_in_size_or_evenness(seed):
    keys = with_copies(seed)
    for method in ("random", "stratified"):
        parts, fold = parts_of(method, keys, seed=seed), folds(method, keys, 5, seed)
        assert np.bincount(parts).tolist() == wanted(keys.rows)
        assert np.ptp(np.bincount(fold)) <= 1
        assert together(keys.group_ids, parts) and together(keys.group_ids, fold)
    assert unevenness(keys.classes, parts) < 1.2
    assert unevenness(keys.classes, fold) < 1.2


@seeds
def test_groups_stay_together_with_even_classes(seed):
    keys = with_groups(seed)
    parts, fold = parts_of("group", keys, seed=seed), folds("group", keys, 4, seed)
    assert np.bincount(parts).tolist() == wanted(keys.rows)
    assert np.ptp(np.bincount(fold)) <= 1
    assert together(keys.group_ids, parts) and together(keys.group_ids, fold)
    assert max(unevenness(keys.classes, parts), unevenness(keys.classes, fold)) < 2


@seeds
def test_a_few_groups_come_as_near_as_any_arrangement(seed):
    sizes = np.random.default_rng(seed).integers(1, 60, 3 + seed % 6)
    ways = np.array(list(itertools.product(range(3), repeat=len(sizes))))
    reached = np.stack([(ways == part) @ sizes for part in range(3)], axis=1)
    errors = np.abs(reached[reached.all(axis=1)] - wanted(sizes.sum()))[:, 1:].sum(axis=1)
    assert (
        np.abs(np.subtract(sizes_of("group", groups(sizes)), wanted(sizes.sum())))[1:].sum() == errors.min()
    )


@pytest.mark.parametrize("sizes", [[1000, 1, 1], [50, 50, 50], [1000, 999, 998, 1], [900, 2, 2, 2, 2, 2]])
def test_every_part_and_fold_gets_a_group(sizes):
    assert len(set(parts_of("group", groups(sizes)))) == 3
    assert len(set(folds("group", groups(sizes), len(sizes), 0))) == len(sizes)


@pytest.mark.parametrize("large", [[50_000], [14_000] * 4, [29_000, 9_000]])
@pytest.mark.parametrize("own_class", [False, True])
def test_small_groups_make_up_for_large_ones(large, own_class):
    sizes = large + [1] * (100_000 - sum(large))
    classes = [2 + number if own_class else 0 for number in range(len(large))]
    keys = groups(sizes, classes + [number % 2 for number in range(len(sizes) - len(large))])
    assert [sizes_of("group", keys, seed=seed) for seed in range(3)] == [wanted(100_000)] * 3


def test_an_exact_size_is_not_worth_a_missing_class():
    keys = groups([100, 100, 100, 100, 100, 97, 98, 101, 101, 103], [0] * 5 + [1] * 5)
    assert set(keys.classes[parts_of("group", keys, 0, 0.2) == TEST]) == {0, 1}


def test_one_odd_group_is_found_among_many():
    assert sizes_of("group", groups([2] * 500 + [3]), 0, 0.2) == [802, 0, 201]


@pytest.mark.parametrize("method", ["stratified", "group"])
def test_only_the_equality_of_units_matters(method):
    keys = with_copies(0)
    renamed = keys._replace(group_ids=random_bits(5, keys.group_ids))
    assert np.array_equal(parts_of(method, keys), parts_of(method, renamed))
    assert np.array_equal(folds(method, keys, 3, 0), folds(method, renamed, 3, 0))


def test_units_that_agree_in_the_sorted_bits_are_told_apart():
    inverse = np.uint64(pow(int(GOLDEN), -1, 2**64))
    random = np.random.default_rng(0)
    values = (
        random.integers(0, 3, 100_000, np.uint64) << 60 | random.integers(0, 999, 100_000, np.uint64)
    ) * inverse
    _, firsts, which = np.unique(values, return_index=True, return_inverse=True)
    units = RowGroups.of(values)
    assert np.array_equal(units.leaders_of(slice(0, len(values))), firsts[which])
    assert np.array_equal(units.sizes(firsts), np.bincount(which))


def test_only_large_sets_of_duplicates_are_split_freely():
    keys = groups([21, 20, 2] + [1] * 357)
    parts, notes = split("random", keys, 0, 0.5, 0)
    assert "21 of 400 rows have the same features" in notes[0].text
    for labels in (parts, folds("random", keys, 2, 0)):
        assert len(set(labels[:21])) == 2 and together(keys.group_ids[21:], labels[21:])
    assert together(keys.group_ids, parts_of("group", keys))
    assert together(keys.group_ids, parts_of("random", keys._replace(keep_duplicates=True)))


def test_dividing_large_units_leaves_the_others():
    values = np.random.default_rng(0).integers(0, 30_000, 100_000).astype(np.uint64)
    units = RowGroups.of(values)
    units.divide_above(3)
    alone = np.bincount(values.astype(int))[values] > 3
    expected = RowGroups.of(np.where(alone, np.arange(100_000, dtype=np.uint64) + 30_000, values))
    assert np.array_equal(units.links, expected.links) and units.count == expected.count


@seeds
@pytest.mark.parametrize("target", ["classes", "numbers"])
def test_sets_of_one_size_are_treated_alike_whatever_their_targets(seed, target):
    keys = groups([2] * 150 + [3] * 20 + [14] * 5 + [1] * 570)
    values = np.random.default_rng(seed).integers(0, 2, 1000).astype(np.uint8)
    keys = keys._replace(**{target: values if target == "classes" else values * 1.0})
    parts, fold = parts_of("stratified", keys, seed=seed), folds("stratified", keys, 5, seed)
    assert np.bincount(parts).tolist() == wanted(1000)
    for labels in (parts, fold):
        assert together(keys.group_ids[:360], labels[:360])
        assert not together(keys.group_ids[360:430], labels[360:430])
        assert unevenness(values, labels) < 2


@seeds
def test_any_duplicates_with_any_targets_fill_every_split(seed):
    random = np.random.default_rng(seed)
    for rows in random.integers(40, 400, 6).tolist():
        units = random.integers(0, rows * random.integers(1, 4), rows).astype(np.uint64)
        classes = (random.random(rows) ** 3 * random.integers(2, 6)).astype(np.uint8)
        keys = Keys(rows, classes, group_ids=units, keep_duplicates=True)
        parts = parts_of("stratified", keys, seed=seed)
        assert together(units, parts) and set(classes[parts == TRAIN]) == set(classes)
        assert np.abs(np.bincount(parts) - wanted(rows)).max() <= 2


@seeds
def test_small_classes_go_to_train(seed):
    classes = runs([1, 2, 0, 3, 3, 41], np.uint8)
    parts, notes = split("stratified", Keys(50, classes), 0.4, 0.4, seed)
    assert np.bincount(parts).tolist() == [10, 20, 20]
    assert set(parts[:3]) == {TRAIN}
    assert set(classes[parts == TRAIN]) == set(classes)
    assert [note.text for note in notes] == ["2 classes (3 rows) went to train alone: too small to split"]


@seeds
def test_every_class_keeps_a_group_in_train(seed):
    keys = groups([10] * 10, [0, 1, 1, 2, 2, 3, 3, 4, 4, 4])
    parts, notes = split("group", keys, 0.3, 0.3, seed)
    assert set(keys.classes[parts == TRAIN]) == set(keys.classes)
    assert set(parts) == {TRAIN, VALIDATION, TEST}
    assert "1 class (10 rows)" in notes[0].text


def test_numbers_are_shared_out_by_quantile():
    numbers = np.random.default_rng(0).lognormal(size=2000)
    deciles = np.argsort(np.argsort(numbers)) // 200
    assert unevenness(deciles, parts_of("stratified", Keys(2000, numbers=numbers))) == 0
    assert unevenness(deciles, folds("stratified", Keys(2000, numbers=numbers), 5, 0)) == 0


@pytest.mark.parametrize("sign", [1, -1])
def test_a_number_that_is_nearly_always_zero(sign):
    numbers = sign * np.maximum(np.arange(2000.0) - 1959, 0)
    assert unevenness((numbers != 0).astype(int), parts_of("stratified", Keys(2000, numbers=numbers))) == 0


def test_every_row_has_the_same_chance():
    keys = Keys(40, runs([10, 30], np.uint8))
    chances = np.mean([parts_of("stratified", keys, 0, 0.25, seed) == TEST for seed in range(400)], axis=0)
    assert np.abs(chances - 0.25).max() < 0.08


def test_folds_are_shuffled_apart_from_the_split():
    keys = Keys(5000)
    assert unevenness(parts_of("random", keys), folds("random", keys, 5, 0)) < 50
    assert unevenness(folds("random", keys, 5, 1), folds("random", keys, 5, 0)) < 50


@pytest.mark.parametrize("method", ["random", "stratified", "group", "time"])
@pytest.mark.parametrize("rows", [0, 1, 3, 300])
def test_more_folds_than_rows(method, rows):
    keys = Keys(rows, np.arange(rows, dtype=np.uint16) % 2, None, runs([1] * rows), np.arange(rows))
    assert sorted(folds(method, keys, 10**9, 0)) == list(range(rows))


@seeds
def test_time_order(seed):
    random = np.random.default_rng(seed)
    keys = Keys(500, times=random.integers(-30, 30, 500) / (2 if seed % 2 else 1))
    parts, fold = parts_of("time", keys), folds("time", keys, 4, seed)
    for labels in (parts, fold):
        assert (np.diff(labels[np.argsort(keys.times)].astype(int)) >= 0).all()
        assert together(keys.times, labels)
    from_end = np.cumsum(np.unique(keys.times, return_counts=True)[1][::-1])
    assert abs((parts == TEST).sum() - 75) == np.abs(from_end - 75).min()
    assert np.abs(np.bincount(fold) - 125).max() < 15


@pytest.mark.parametrize("times", [np.arange(20), np.arange(20.0), np.arange(20) + (2**63 - 20)])
@pytest.mark.parametrize("gap", [2, 2.5])
def test_a_gap_leaves_rows_out_and_held_out_parts_whole(times, gap):
    expected = [TRAIN] * 10 + [LEFT_OUT] * 2 + [VALIDATION] * 3 + [LEFT_OUT] * 2 + [TEST] * 3
    assert parts_of("time", Keys(20, times=times), gap=gap).tolist() == expected


@pytest.mark.parametrize("sizes", [[98, 1, 1], [1, 98, 1], [1, 1, 98]])
def test_every_part_and_fold_gets_a_time(sizes):
    keys = Keys(100, times=runs(sizes, np.int64))
    assert sizes_of("time", keys) == sizes
    assert [np.bincount(folds("time", keys, count, 0)).tolist() for count in (3, 5)] == [sizes, sizes]


def test_a_hashed_row_keeps_its_part():
    keys = Keys(20_000, group_ids=stable_hash(pl.int_range(20_000, eager=True).cast(pl.String)))
    parts, some = parts_of("hash", keys, 0.1, 0.2), np.arange(20_000) % 3 == 0
    assert np.allclose(np.bincount(parts) / 20_000, [0.7, 0.1, 0.2], atol=0.01)
    assert np.array_equal(parts_of("hash", keys.take(some), 0.1, 0.2), parts[some])
    assert np.array_equal(
        parts_of("hash", keys._replace(group_ids=keys.group_ids[::-1]), 0.1, 0.2), parts[::-1]
    )
    assert np.array_equal(parts_of("hash", keys, 0, 0.2) == TEST, parts == TEST)
    assert unevenness(parts, parts_of("hash", keys, 0.1, 0.2, seed=1)) < 100


@pytest.mark.parametrize(
    ("method", "keys", "gap", "message"),
    [
        ("random", Keys(0), 0, "no rows"),
        ("random", Keys(2), 0, "train would be empty: these shares take all of the 2 rows"),
        ("group", groups([5, 5]), 0, "the rows have 2 groups"),
        ("group", groups([5] * 4, range(4)), 0, "every class must keep a group"),
        ("stratified", groups([1] * 9, range(9)), 0, "too small to split"),
        ("time", Keys(10, times=runs([5, 5], np.int64)), 0, "the rows have 2 times"),
        ("time", Keys(10, times=np.arange(10)), 4, "the gap takes its rows"),
        ("time", Keys(10, times=np.arange(10)), 10**30, "the gap takes its rows"),
        ("hash", groups([9]), 0, "no key happens to hash to it"),
    ],
)
def test_an_empty_part_is_an_error(method, keys, gap, message):
    with pytest.raises(DataError, match=message) as caught:
        parts_of(method, keys, gap=gap)
    assert caught.value.hint


@pytest.mark.parametrize("method", ["stratified", "group", "time"])
def test_scratch_memory_is_a_few_bytes_a_row(method):
    rows = np.arange(2_000_000)
    keys = Keys(len(rows), (rows % 3).astype(np.uint8), None, (rows % 1_900_002).astype(np.uint64), rows)
    tracemalloc.start()
    try:
        parts_of(method, keys)
        folds(method, keys, 5, 0)
        assert tracemalloc.get_traced_memory()[1] < 16 * keys.rows
    finally:
        tracemalloc.stop()


def documented_hash(text):
    def mix(value):
        value %= 2**64
        value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
        return value ^ value >> 31

    data, golden = text.encode(), 0x9E3779B97F4A7C15
    words = [int.from_bytes(data[start : start + 8], "little") for start in range(0, len(data), 8)]
    return mix((len(data) + 1) * golden + sum(mix(w ^ mix((i + 1) * golden)) for i, w in enumerate(words)))


def test_the_hash_is_as_documented():
    texts = ["é\0€abcdefghijklmnopq"[:length] for length in range(20)] + ["long" * 9999, "", "a", "a\0"]
    assert stable_hash(pl.Series(texts)).tolist() == list(map(documented_hash, texts))
    assert stable_hash(pl.Series([], dtype=pl.String)).tolist() == []


def test_the_hash_is_well_mixed():
    hashes = stable_hash(pl.Series([f"{a:08}{b:08}" for a in range(250) for b in range(250)]))
    assert len(set(hashes.tolist())) == len(hashes)
    assert np.abs(np.unpackbits(hashes.view(np.uint8)).reshape(-1, 64).mean(axis=0) - 0.5).max() < 0.01


# Users rely on the answers below. If one of these tests fails, mend the code and not the test.


def test_pinned_hashes():
    # The first numbers of splitmix64 for seed 0, as its reference implementation gives them.
    assert random_bits(0, np.arange(2)).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]
    assert stable_hash(pl.Series(["a", "abcdefgh", "é" * 9])).tolist() == [
        9884067951743894539,
        12548051752109389649,
        14215847962401990942,
    ]


def pinned_keys(method, rows):
    numbers = random_bits(1, np.arange(rows))
    units = numbers % np.uint64(rows // 3 if method == "group" else rows * 3)
    classes = ((numbers >> np.uint64(40) if method == "group" else units) % np.uint64(3) == 0).astype(
        np.uint8
    )
    if method == "quantile":
        return "stratified", Keys(rows, numbers=units.astype(float), group_ids=units)
    return method, Keys(rows, classes, None, units, units.astype(np.int64))


@pytest.mark.parametrize(
    ("case", "parts", "fold", "checksum"),
    [
        ("random", "000102010001022102000000100200", "021222121022211010220011011000", 1759175992),
        ("stratified", "000101021000021002010000200200", "021222210022211120210011000011", 446940035),
        ("quantile", "002102021000021100000010200000", "010012001111220102211210022220", 3729485470),
        ("group", "000000000020211000211201000002", "011020021101210102210200211222", 1954248332),
        ("time", "020000000021121000110202000000", "021101100022222110221202111000", 3194275327),
        ("hash", "222000000200000000001220000000", "021222121022211010220011011000", 1985446794),
    ],
)
def test_pinned_splits(case, parts, fold, checksum):
    method, keys = pinned_keys(case, 30)
    assert "".join(map(str, parts_of(method, keys, seed=42))) == parts
    assert "".join(map(str, folds("random" if method == "hash" else method, keys, 3, 42))) == fold
    assert zlib.crc32(parts_of(*pinned_keys(case, 70_000), seed=2**63 - 1)) == checksum
