import csv
from pathlib import Path

import numpy as np
import pytest
from samples import NAMES, QUICK, as_csv, shop, write

import handprop as hp
from handprop.tables.read import delimited

ROWS = shop()


@pytest.fixture
def use(handprop, tmp_path):
    """Train on the shop, then run a command on other content."""

    def run(command, content, *options, trained_on=None, target="bought"):
        if not Path("m").exists():
            write(tmp_path / "shop.csv", trained_on or as_csv(ROWS))
            assert (
                handprop("train", "shop.csv", "--target", target, "--out", "m", *QUICK).status == 0
            )
        return handprop(command, "m", write(tmp_path / "new.csv", content), *options)

    return run


def yes(outcome):
    return np.array([float(row["probability_yes"]) for row in outcome.rows()])


def test_columns_match_by_name_and_a_row_alone_gets_the_same_answer(use, monkeypatch):
    whole = use("predict", as_csv(ROWS))
    assert list(whole.rows()[0]) == ["prediction", "probability_no", "probability_yes"]
    assert (
        np.mean([r["prediction"] == row[-1] for r, row in zip(whole.rows(), ROWS, strict=True)])
        > 0.8
    )
    shuffled = as_csv(
        [["x", *row[3::-1]] for row in ROWS], ["extra", "Joined", "TOWN ", "año", "size"]
    )
    monkeypatch.setattr(delimited, "PART_CHARACTERS", 500)
    monkeypatch.setattr(delimited, "HEAD_ROWS", 10)
    np.testing.assert_allclose(yes(use("predict", shuffled)), yes(whole), atol=1e-5)
    np.testing.assert_allclose(yes(use("predict", as_csv(ROWS[5:6]))), yes(whole)[5], atol=1e-5)
    assert use("predict", as_csv([])).out == "prediction,probability_no,probability_yes\n"


def test_a_model_without_names_matches_by_position_with_or_without_the_target(use):
    rows = [row[::-1] for row in ROWS]
    whole = use("predict", as_csv(rows, None), trained_on=as_csv(rows, None), target="1")
    assert use("predict", as_csv([row[1:] for row in rows], None)).out == whole.out
    assert "by position" in use("predict", as_csv([row[2:] for row in rows], None)).err


def test_surprises_are_counted_and_faults_are_named(use):
    outcome = use(
        "predict", as_csv([[1e30, "", "Paris", "", ""], ["", 2000, "Paris", "", ""], ROWS[0]])
    )
    assert np.isfinite(yes(outcome)).all()
    assert "never saw in 2 rows" in outcome.err
    assert "far outside the training range in 1 row." in outcome.err
    assert "needs the column 'size'" in use("predict", as_csv([ROWS[0][1:]], NAMES[1:])).err
    assert (
        "line 2: column 'size' holds 'big'" in use("predict", as_csv([["big", *ROWS[0][1:]]])).err
    )


def test_the_model_remembers_how_dates_are_written(use):
    rows = [[*row[:3], row[3].strftime("%d/%m/%Y"), row[4]] for row in ROWS]
    ambiguous = use(
        "predict", as_csv([[11, 2000, "Bern", "02/01/2021", ""]]), trained_on=as_csv(rows)
    )
    assert ambiguous.rows() == use("predict", as_csv([[11, 2000, "Bern", "2021-01-02", ""]])).rows()


def test_a_threshold_moves_the_answers(use):
    outcome = use("predict", as_csv(ROWS), "--threshold", 0.9)
    assert [row["prediction"] == "yes" for row in outcome.rows()] == (yes(outcome) >= 0.9).tolist()


def test_users_text_stays_text(use):
    labels = {"yes": "=1+1", "no": "\x1b[31mno"}
    content = as_csv(
        [[*row[:4], labels[row[4]]] for row in ROWS], ['a"); DROP TABLE cells; --', *NAMES[1:]]
    )
    assert "\x1b" not in use("evaluate", content, trained_on=content).out
    assert {row["prediction"] for row in use("predict", content).rows()} == {"'=1+1", "\\x1b[31mno"}
    ids = as_csv(
        [[i, 1, 2000, "Bern", ""] for i in ("007", "-5", "@cmd")],
        ["id", 'a"); DROP TABLE cells; --', *NAMES[1:4]],
    )
    assert [row["id"] for row in use("predict", ids, "--keep", "id").rows()] == [
        "007",
        "-5",
        "'@cmd",
    ]


def test_evaluate_agrees_with_predict_and_names_unknown_labels(use):
    answers = [row["prediction"] for row in use("predict", as_csv(ROWS)).rows()]
    right = np.array([answer == row[-1] for answer, row in zip(answers, ROWS, strict=True)])
    assert use("evaluate", as_csv(ROWS), "--json").json()["accuracy"] == pytest.approx(right.mean())

    some = use("evaluate", as_csv([[*ROWS[0][:4], "maybe"], *ROWS[1:]]), "--json")
    assert some.json()["accuracy"] == pytest.approx(right[1:].sum() / len(ROWS))
    assert "'maybe'" in some.err
    every = use("evaluate", as_csv([[*row[:4], row[4] + "."] for row in ROWS]))
    assert every.status == 1
    assert "unknown to the model, 'no.', 'yes.'" in every.err


def test_a_file_that_is_no_table_model_is_refused(handprop, tmp_path):
    table = write(tmp_path / "shop.csv", as_csv(ROWS))
    hp.save("bare", hp.from_weights([([[1]], [0])], ["relu"]))
    assert "bare weights" in handprop("predict", "bare", table).err
    assert "not a handprop model" in handprop("predict", table, "bare").err


def test_kept_cells_are_unchanged(use):
    cells = ['He said, "hi" there', "a\n,\nb", " padded ", 'x" ,"y', "```", "0731"]
    rows = [[cell, *ROWS[0]] for cell in cells]
    content = as_csv(rows, ["note", *NAMES], quoting=csv.QUOTE_ALL)
    assert [row["note"] for row in use("predict", content, "--keep", "note").rows()] == cells


def test_a_row_comes_out_for_each_row_that_goes_in(use, handprop, tmp_path):
    assert len(use("predict", as_csv([ROWS[0], [""] * 5, ROWS[1]])).rows()) == 3

    write(tmp_path / "one.csv", as_csv([[row[0], row[4]] for row in ROWS], ["size", "bought"]))
    handprop("train", "one.csv", "--target", "bought", *QUICK)
    outcome = handprop("predict", "one.safetensors", write(tmp_path / "new.csv", "size\n5\n\n16\n"))
    assert [row["prediction"] for row in outcome.rows()][::2] == ["no", "yes"]
    assert "empty cell where training had none in 1 row" in outcome.err
