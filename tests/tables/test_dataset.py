"""Column decisions, splits, and what the held-out rows may touch: nothing."""

import numpy as np
import pytest

from handprop.tables.decide.dataset import gather
from handprop.tables.decide.splitting import Clusters, held_out, random_stream, validation_rows
from handprop.tables.learn.problem import Approach, prepare
from handprop.tables.notes import Notes
from handprop.tables.read.frames import from_memory
from handprop.tables.settings import Settings

N = 400
RANDOM = np.random.default_rng(0)
X, Z, Y = RANDOM.normal(size=N), RANDOM.normal(size=N), np.repeat(["a", "b"], N // 2)
DAYS = np.datetime64("2020-01-01") + (np.arange(N) // 4).astype("timedelta64[D]")


def dataset(columns, notes=None, **options):
    table = from_memory({"y": Y, "x": X} | columns)
    return gather(table, "y", None, Settings(**options), Notes(notes or print))


def prepared(data, rows=None, **options):
    rows = np.arange(N) if rows is None else rows
    return prepare(data, rows, Settings(**options), Approach(), Notes())


def sides(data):
    """Test rows, and each fold's validation rows among the rest."""
    is_test = held_out(data.clusters, data.answers.values, 0.2, 0)
    rest = np.flatnonzero(~is_test)
    folds = validation_rows(data.clusters.ids[rest], data.strata(rest), 0.1, 3, random_stream(0, 1))
    return [(np.flatnonzero(is_test), rest), *((rest[fold], rest[~fold]) for fold in folds)]


@pytest.mark.parametrize(
    ("name", "values", "decision"),
    [
        ("n", np.arange(N), "ignore a row id"),
        ("ref", np.cumsum(RANDOM.integers(1, 50, N)), "ignore a row id"),
        ("PassengerId", RANDOM.permutation(10**5)[:N], "ignore an id"),
        ("price", RANDOM.permutation(10**5)[:N], "number "),
        ("n", np.where(np.arange(N) == 9, np.nan, np.arange(N)), "ignore a row id"),
        ("device", RANDOM.choice(list("abcdefghijk"), N), "category 11 values"),
        ("store_id", RANDOM.integers(3, size=N), "category 3 values"),
        ("remark", [f"note {i}" for i in range(N)], "ignore free text or an id"),
        ("same", np.ones(N), "ignore constant"),
        ("blank", [""] * N, "ignore empty"),
        ("doors", RANDOM.choice(["2", "3", "4", "5more"], N), "category 4 values"),
        ("store_id", RANDOM.choice(["s1", "s2", "s3"], N), "category 3 values"),
        ("customer", RANDOM.integers(50, size=N), "category 50 values"),
        ("n", RANDOM.permutation(N), "ignore a row id"),
        ("day", np.arange(N), "number "),
        ("n", 1700 + np.arange(N), "number "),
        (
            "use",
            [f"{i % 40} {'kmpl' if i % 9 else 'km/kg'}" for i in range(N)],
            "number km/kg or kmpl",
        ),
        ("drive", RANDOM.choice(["2WD", "4WD"], N), "category 2 values"),
        ("gaps", np.where(X > 1, np.nan, Z), "number missing cells flagged"),
    ],
)
def test_what_a_column_means(name, values, decision):
    found = prepared(dataset({name: values})).schema.decisions()[1]
    assert f"{found['kind']} {found['detail']}" == decision


def test_a_type_overrides_the_decision():
    columns = {"n": np.arange(N), "zip": np.arange(N) % 5, "age": ["old", *map(str, Z[1:])]}
    data = dataset(
        columns, types={"n": "number", "zip": "category", "age": "number", "x": "ignore"}
    )
    assert [column.kind for column in data.features] == ["number", "category", "number"]
    assert np.isnan(data.features[2].data).sum() == 1


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        (np.arange(N) % 10, list(range(10))),
        (np.where(X > 0, 0.5, 7), ["0.5", "7"]),
        (np.resize([" Yes", "yes", "yes", "NO"], N), ["NO", "yes"]),
        (np.arange(N) % 40, []),
        (X.round(1), []),
    ],
)
def test_the_target_decides_the_task(values, classes):
    assert dataset({"y": values}).answers.classes == classes


def test_rows_without_a_target_are_left_out_and_counted():
    notes = []
    assert (
        len(dataset({"y": np.where(np.arange(N) < 7, "NA", Y)}, notes.append).answers.values)
        == N - 7
    )
    assert notes[1:] == ["Left out 7 rows with no 'y'."]


@pytest.mark.parametrize("seed", range(5))
def test_a_split_is_stratified_and_keeps_a_lone_member_for_training(seed):
    strata = np.repeat([0, 1, 2, 3], [300, 90, 10, 1])
    is_test = held_out(Clusters(np.arange(401)), strata, 0.2, seed)
    assert np.bincount(strata[is_test], minlength=4).tolist() == [60, 18, 2, 0]


@pytest.mark.parametrize(
    ("columns", "roles", "group_and_copies"),
    [
        ({"patient_id": np.arange(N) // 5}, {}, ("patient_id", 0)),
        ({"patient_id": np.arange(N) // 5}, {"types": {"patient_id": "ignore"}}, ("patient_id", 0)),
        ({"item_id": np.arange(N) % 40, "cust": 10**17 + np.arange(N) // 5}, {}, ("cust", 0)),
        ({"farm": np.arange(N) // 5}, {"group": "farm"}, ("farm", 0)),
        (
            {"x": np.repeat(X[:80], 5), "z": np.repeat(Z[:80], 5), "n": np.arange(N)},
            {},
            (None, 320),
        ),
    ],
)
def test_rows_that_belong_together_stay_together(columns, roles, group_and_copies):
    data = dataset(columns, **roles)
    for held, rest in sides(data):
        assert len(held) > 0
        assert not set(held // 5) & set(rest // 5)
    assert (data.group, data.copies) == group_and_copies


def test_rows_that_coincide_by_chance_are_not_duplicates():
    assert len(set(dataset({"x": X > 0, "z": Z > 0}).clusters.ids)) == N


def test_rows_that_differ_only_in_a_whole_measurement_are_not_duplicates():
    mileage = np.random.default_rng(0).choice(100_000, N, replace=False)
    assert (
        dataset({"x": X[np.arange(N) // 5], "z": Z[np.arange(N) // 5], "km": mileage}).copies == 0
    )


@pytest.mark.parametrize(
    ("times", "roles"),
    [
        (DAYS, {}),
        (DAYS, {"types": {"t": "ignore"}}),
        (np.tile(DAYS[::4], 4), {}),
        (DAYS[::-1], {}),
        (RANDOM.integers(60, size=N), {"time": "t"}),
    ],
)
def test_a_time_split_holds_out_the_future(times, roles):
    held, rest = sides(dataset({"t": times}, **roles))[0]
    assert times[held].min() > times[rest].max()


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        ({"t": DAYS, "shop": np.tile(list("abcd"), N // 4)}, ["shop"]),
        ({"t": DAYS, "shop": np.arange(N) % 4, "sold": RANDOM.integers(30, size=N)}, ["shop"]),
        ({"t": DAYS, "shop": np.arange(N) % 2, "item": np.arange(N) // 2 % 2}, ["shop", "item"]),
        ({"t": DAYS, "kind": RANDOM.choice(list("abcdefgh"), N)}, []),
    ],
)
def test_the_series_of_a_dated_table_are_found(columns, keys):
    assert dataset(columns).timeline.keys == keys


def test_held_out_rows_touch_nothing():
    def encoded(z, word):
        columns = {
            "z": np.where(is_held, z, Z),
            "w": np.where(is_held, word, np.where(X > 0, "p", "q")),
        }
        problem = prepared(dataset(columns), np.flatnonzero(~is_held))
        return (
            problem.schema.encodings,
            problem.schema.target,
            problem.rows.matrix.tolist(),
            problem.recipe,
        )

    is_held = np.arange(N) % 5 == 0
    assert encoded(Z, "p") == encoded(1e9 * Z, "new") == encoded(np.nan, "")


def test_the_encoding_follows_its_formula_even_far_from_zero():
    problem = prepared(dataset({"x": 1e12 + X}), bins=4)
    inputs = np.asarray(problem.schema.expansion(problem.rows.matrix))
    low, median, high = np.quantile(X, [0.25, 0.5, 0.75])
    s = (X - median) / (high - low)
    np.testing.assert_allclose(inputs[:, 0], s / np.sqrt(1 + (s / 3) ** 2), atol=1e-3)
    progress = np.clip((X - low) / (median - low), 0, 1)
    np.testing.assert_allclose(inputs[:, 2], progress - progress.mean(), atol=0.02)
    np.testing.assert_allclose(inputs[:, 5], (X - X.mean()) / X.std(), atol=1e-3)
    assert inputs.shape == (N, 6)
