import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from helpers import assert_same
from samples import NAMES, QUICK, as_csv, shop, write

import handprop as hp
from handprop.tables.learn import checkpoint, recipe, rounds
from handprop.training import driver

SHOP = as_csv(shop())


@pytest.fixture
def train(handprop, tmp_path):
    def run(*options, content=SHOP, target="bought"):
        write(tmp_path / "shop.csv", content)
        return handprop("train", "shop.csv", *["--target", target] * bool(target), *QUICK, *options)

    return run


@pytest.mark.optimised
def test_the_script_trains_on_generated_data_and_sends_only_results_to_standard_output(tmp_path):
    script = Path(__file__).parents[2] / "scripts" / "train.py"
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    done = subprocess.run(
        [sys.executable, script],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    accuracy = next(line for line in done.stdout.splitlines() if line.startswith("accuracy"))
    assert float(accuracy.split()[2].rstrip("%")) > 95
    assert "100%|" in done.stderr
    assert "Warning:" not in done.stderr  # of Python's, such as for a leaked semaphore
    assert "--members 12" in done.stderr
    assert "Settings" not in done.stdout
    assert hp.load(tmp_path / "model.safetensors").target.classes == ["A", "B", "C"]


def test_help_needs_no_jax():
    script = "import sys, handprop.cli as c; c.build_parser(); assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_classifier_beats_its_baseline_and_saves_its_settings(train):
    result = train("--json", "--threshold", 0.4, "--out", "m").json()
    test = result["test"]
    assert (result["training"]["rows"], test["rows"]) == (96, 24)
    assert test["accuracy"] > 0.8 > test["baseline"]["accuracy"]
    assert test["intervals"]["accuracy"][0] < test["accuracy"] <= test["intervals"]["accuracy"][1]
    model = hp.load("m")
    assert (model.settings, model.target.threshold) == (result["settings"], 0.4)
    assert model.networks.sizes[1:] == (8, 2)


def test_a_regression_on_a_test_file(train, tmp_path):
    rows = [[1e9 + 1000 * row[0], *row] for row in shop(160)]
    write(tmp_path / "test.csv", as_csv(rows[120:], ["price", *NAMES]))
    content = as_csv(rows[:120], ["price", *NAMES])
    result = train("--json", "--test", "test.csv", content=content, target="price").json()
    assert (result["task"], result["training"]["rows"], result["test"]["rows"]) == (
        "regress",
        120,
        40,
    )
    assert result["test"]["r2"] > 0.8


@pytest.mark.parametrize("loss", ["squared_error", "binary_cross_entropy"])
def test_a_plain_network_with_every_option(loss, train):
    wanted = {"activation": "tanh", "loss": loss, "optimizer": "sgd", "rate": 0.05, "momentum": 0.5}
    wanted |= {"batch_size": 1, "dropout": 0, "weight_decay": 0, "schedule": "constant", "seed": 3}
    wanted |= {"scaling": "standard", "validation_fraction": 0}
    options = [f"--{name.replace('_', '-')}={value}" for name, value in wanted.items()]
    result = train("--json", *options).json()
    assert result["settings"].items() >= wanted.items()
    assert result["test"]["accuracy"] > 0.8


def test_class_and_row_weights_move_the_answers(train):
    def recall(*options):
        rows = [[*row[1:], 1 if row[-1] == "yes" else 30] for row in shop()]  # no size: a guess
        result = train(
            "--json", "--epochs", 30, *options, content=as_csv(rows, [*NAMES[1:], "w"])
        ).json()
        return result["test"]["classes"][1]["recall"]

    assert recall("--ignore", "w", "--class-weight", "YES=30") > 0.8 > 0.2 > recall("--weight", "w")


def test_overfitting_is_called_out(train):
    noise = [[*row[:4], other[4]] for row, other in zip(shop(), shop(seed=1), strict=True)]
    options = "--validation-fraction 0 --dropout 0 --weight-decay 0 --layers 64 --epochs 300"
    assert "suggests overfitting" in train(*options.split(), content=as_csv(noise)).out
    assert "suggests overfitting" not in train("--epochs", 10).out


def test_a_class_with_one_member_and_a_table_of_four_rows_train(train):
    result = train("--json", content=SHOP + "10,2000,Bern,2020-05-05,maybe\n").json()
    assert result["test"]["classes"][0] == {
        "class": "maybe",
        "rows": 0,
        "precision": None,
        "recall": None,
    }
    xor = train(
        "--json",
        "--test-fraction",
        0,
        "--epochs",
        200,
        content="0,0,0\n0,1,1\n1,0,1\n1,1,0\n",
        target=None,
    )
    assert (xor.json()["training"]["accuracy"], xor.json()["test"]) == (1, None)


@pytest.mark.parametrize(
    ("options", "changes", "message"),
    [
        ([], {"target": None}, "--target. The columns are 'size', 'año'"),
        ([], {"target": "bougth"}, "Did you mean 'bought'?"),
        ([], {"content": ""}, "the file is empty"),
        ([], {"content": as_csv([])}, "no rows"),
        ([], {"content": as_csv(shop(1))}, "at least 2 rows"),
        ([], {"content": SHOP.replace("yes", "no")}, "only one class"),
        ([], {"content": "bought\nyes\nno\n"}, "no column to learn from"),
        (["--task", "regress"], {}, "line 2: column 'bought' holds"),
        (["--task", "classify"], {"target": "size"}, "Is it a quantity"),
        (["--out", "nowhere/model"], {}, "cannot write nowhere/model"),
        (["--out", "shop.csv"], {}, "not a handprop model"),
        (["--test", "absent.csv"], {}, "absent.csv: No such file"),
        (["--device", "tpu"], {}, "no device 'tpu'"),
        (["--layers", "99999,99999"], {}, "limit is 200,000,000"),
        (["--activation", "rleu"], {}, "unknown activation"),
        (["--epochs", "0"], {}, "epochs must be"),
        (["--rate", "nan"], {}, "rate is nan"),
        (["--threshold", "2"], {}, "from 0 to 1"),
        (["--class-weight", "perhaps=2"], {}, "no class 'perhaps'"),
        (["--time", "town"], {}, "needs dates or numbers"),
        (["--group", "bought"], {}, "is the target"),
        (["--type", "size=picture"], {}, "unknown column type"),
    ],
)
def test_bad_input_gets_one_message_before_training(options, changes, message, train):
    outcome = train(*options, **changes)
    assert (outcome.status, outcome.out) == (1, "")
    assert message in outcome.err.splitlines()[-1]
    assert "Learning" not in outcome.err
    assert os.listdir() == ["shop.csv"]  # noqa: PTH208


def test_no_earlier_model_is_lost_to_divergence_or_to_the_default_name(train):
    train()
    first = Path("shop.safetensors").read_bytes()
    outcome = train("--rate", 1e20)
    assert outcome.status == 1
    assert "diverged in epoch" in outcome.err
    assert Path("shop.safetensors").read_bytes() == first
    train("--seed", 1)
    assert Path("shop.previous.safetensors").read_bytes() == first


@pytest.mark.parametrize(
    ("stop", "epochs"), [(KeyboardInterrupt, 3), (SystemExit, 3), (SystemExit, 33)]
)
def test_a_run_that_is_cut_short_continues_to_the_same_weights(stop, epochs, train, monkeypatch):
    monkeypatch.setattr(recipe, "FEW_ROWS", 0)  # so that there is a second round, from epoch 31
    options = ["--members", 4, "--epochs", 30, "--out", "m.safetensors"]
    train(*options)
    whole, fit, seen = hp.load("m.safetensors"), rounds.fit_ensemble, []

    def cut_short(*args, callback, **kwargs):
        def watch(result):
            callback(result)
            seen.append(result.epochs)
            if len(seen) == epochs:
                raise stop  # nothing catches SystemExit, so it stands for a kill

        return fit(*args, callback=watch, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(driver, "ROUND_SECONDS", 0)
        patch.setattr(checkpoint, "SECONDS", 0)
        patch.setattr(rounds, "fit_ensemble", cut_short)
        if stop is SystemExit:
            with pytest.raises(SystemExit):
                train(*options)
        else:
            assert train(*options).status == 130
            assert hp.load("m.interrupted.safetensors").settings["members"] == 2
    assert_same(hp.load("m.safetensors").networks, whole.networks)
    assert "Continuing" not in train(*options, "--seed", 1).err  # and leaves that checkpoint alone
    assert "Continuing" in train(*options, *["--report", "r.html"] * (epochs > 30)).err
    assert_same(hp.load("m.safetensors").networks, whole.networks)
    assert not list(Path().glob("*.checkpoint"))


def test_a_forecast_that_is_killed_in_its_last_model_continues_exactly(train, monkeypatch):
    days = pd.date_range("2021-01-01", periods=100)
    sales = pd.DataFrame({"day": days, "y": range(100)}).to_csv(index=False)
    run = partial(train, "--epochs", 10, "--out", "m.safetensors", content=sales, target="y")
    run()
    whole, fit, epochs_run = hp.load("m.safetensors"), rounds.fit_ensemble, []

    def watched(nets, matrix, *args, callback, **kwargs):
        def watch(result):
            callback(result)
            if is_killed and len(matrix) == 100 and result.state.epoch[0] >= 4:
                raise SystemExit

        epochs_run.append(kwargs["epochs"])
        return fit(nets, matrix, *args, callback=watch, **kwargs)

    monkeypatch.setattr(driver, "ROUND_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "now_and_then", lambda save, *_, **__: save)
    monkeypatch.setattr(rounds, "fit_ensemble", watched)
    is_killed = True
    with pytest.raises(SystemExit):
        run()
    is_killed, epochs_run[:] = False, []
    run()
    assert 0 < sum(epochs_run) < 10  # the trials and the scored model are not trained again
    assert_same(hp.load("m.safetensors").networks, whole.networks)
    assert not list(Path().glob("*.checkpoint"))


def test_exact_labels_keep_case_and_na(train, handprop):
    content = SHOP.replace("yes", "NA").replace("no", "na")
    assert "--exact-labels" in train(content=content).err
    assert train("--exact-labels", content=content).status == 0
    assert handprop("evaluate", "shop.safetensors", "shop.csv", "--json").json()["accuracy"] > 0.8


def test_a_test_file_that_repeats_training_rows_is_called_out(train):
    assert "also hold 120 test rows" in train("--test", "shop.csv").err


@pytest.mark.optimised
def test_penguins_and_concrete(handprop, data_folder):
    penguins = handprop("train", data_folder / "penguins.csv", "--target", "species", "--json")
    assert penguins.json()["test"]["accuracy"] >= 0.96
    concrete = handprop("train", data_folder / "concrete.csv", "--target", "strength", "--json")
    assert concrete.json()["test"]["r2"] > 0.85
