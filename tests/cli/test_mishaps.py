"""Signals, closed streams, full disks and damaged files: a clear message, and nothing lost."""

import os
import signal
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import jax
import numpy as np
import pytest
from samples import QUICK, as_csv, fit, shop, write

import handprop as hp
from handprop import cli
from handprop.cli import compile_cache
from handprop.tables.learn import checkpoint, rounds

TRAIN = ["train", "shop.csv", "--target", "bought", *QUICK]
MODEL = Path(__file__).parents[1] / "fixtures" / "v1-table.safetensors"


@pytest.fixture(autouse=True)
def _shop(tmp_path):
    write(tmp_path / "shop.csv", as_csv(shop()))


@pytest.fixture
def start(tmp_path):
    """Start the command as a process of its own, with its own cache and temporary folder."""
    (tmp_path / "tmp").mkdir()
    folders = {"TMPDIR": str(tmp_path / "tmp"), "XDG_CACHE_HOME": str(tmp_path / "cache")}

    def start(*arguments, closed=None):
        # A test runner may ignore Ctrl-C, and its children would too.
        command = [sys.executable, "-m", "handprop", *map(str, arguments)]
        launcher = "import os, signal, sys; signal.signal(2, signal.SIG_DFL);"
        launcher += f"os.close({closed});" if closed else ""
        launcher += "os.execv(sys.argv[1], sys.argv[1:])"
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(
            [sys.executable, "-c", launcher, *command],
            cwd=tmp_path,
            env=os.environ | folders,
            encoding="utf-8",
            **pipes,
        )

    return start


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_reading_leaves_no_copy_of_the_data(number, start, tmp_path):
    process = start("predict", MODEL, "-")
    process.stdin.write(as_csv(shop()) * 100)  # more than a pipe holds, so it is being read
    process.stdin.flush()
    process.send_signal(number)
    _, err = process.communicate()
    assert (process.returncode, err.strip()) == (128 + number, "Interrupted.")
    assert not list((tmp_path / "tmp").iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="watches the process through /proc")
def test_ctrl_c_while_jax_loads_ends_quietly(start):
    process = start(*TRAIN)
    while "jaxlib" not in Path(f"/proc/{process.pid}/maps").read_text():
        time.sleep(0.005)
    process.send_signal(signal.SIGINT)
    _, err = process.communicate()
    assert (process.returncode, err.strip()) == (130, "Interrupted.")


def test_a_signal_during_training_saves_the_best_model_so_far(start, tmp_path):
    process = start(*TRAIN, "--epochs", 10**6)
    while process.stderr.read(1) != "|":  # of the progress bar
        assert process.poll() is None
    process.terminate()
    _, err = process.communicate()
    assert (process.returncode, "Traceback" in err) == (143, False)
    assert hp.load(tmp_path / "shop.safetensors").target.classes == ["no", "yes"]
    assert len(list(tmp_path.glob("*.checkpoint"))) == 1


def test_closed_standard_output_and_a_damaged_cache(start, tmp_path):
    _, err = (process := start("predict", MODEL, "shop.csv", closed=1)).communicate()
    assert (process.returncode, "standard output is closed" in err) == (1, True)

    first = start("predict", MODEL, "shop.csv").communicate()
    entries = {path: path.stat().st_size for path in tmp_path.glob("cache/handprop/*")}
    assert entries
    for path in entries:
        os.truncate(path, 50)
    assert start("predict", MODEL, "shop.csv").communicate() == first
    assert all(path.stat().st_size > 50 for path in entries)


def test_training_goes_on_with_standard_output_closed(handprop, monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    outcome = handprop(*TRAIN)
    assert (outcome.status, "accuracy" in outcome.err) == (0, True)
    assert Path("shop.safetensors").exists()


def test_the_cache_loses_its_oldest_entries_past_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(compile_cache, "MOST_BYTES", 250)
    for age in range(4):
        os.utime(write(tmp_path / f"{age}-cache", "x" * 100), (0, 1000 - age))
    compile_cache.delete_oldest(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0-cache", "1-cache", "shop.csv"]


def test_running_out_of_memory_is_explained(handprop, monkeypatch):
    def fail(*args, **kwargs):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 9 GB\nmore")

    monkeypatch.setattr(rounds, "fit_ensemble", fail)
    outcome = handprop(*TRAIN)
    assert outcome.status == 1
    assert "out of memory" in outcome.err.splitlines()[-1]
    assert "--batch-size" in outcome.err.splitlines()[-1]


def test_a_checkpoint_that_cannot_be_written_or_read_stops_nothing(handprop, monkeypatch):
    paths = []

    def full_disk(path, state):
        paths.append(path)
        raise OSError("No space left on device")

    monkeypatch.setattr(checkpoint, "SECONDS", 0)
    monkeypatch.setattr(checkpoint, "save_state", full_disk)
    first = handprop(*TRAIN)
    assert (first.status, first.err.count("without a checkpoint: No space")) == (0, 1)

    write(paths[0], Path("shop.safetensors").read_bytes()[:100])
    second = handprop(*TRAIN)
    assert (second.out, "is damaged" in second.err) == (first.out, True)
    assert not paths[0].exists()


def test_no_model_and_no_page_of_someone_else_is_lost(handprop):
    models = []
    for seed in range(4):
        handprop(*TRAIN, "--seed", seed)
        models.append(Path("shop.safetensors").read_bytes())
    assert {path.read_bytes() for path in Path().glob("*.safetensors")} == set(models)
    assert Path("shop.previous.safetensors").read_bytes() == models[-2]

    page = write(Path("index.html"), "<!doctype html>\n<title>Why we like handprop</title>")
    assert "not a page that handprop wrote" in handprop(*TRAIN, "--report", page).err
    assert page.read_text().endswith("</title>")


@pytest.mark.parametrize("option", ["--target", "--group", "--time"])
def test_an_option_for_one_column_is_refused_twice(option, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["train", "shop.csv", option, "size", option, "town"])
    assert f"{option} takes one COLUMN, but got both 'size' and 'town'" in capsys.readouterr().err


def test_many_classes_are_predicted_in_bounded_memory(handprop, tmp_path, monkeypatch):
    def peak(rows):
        write(tmp_path / "new.csv", "x\n" + "1.5\n" * rows)
        with Path(os.devnull).open("w") as nowhere, monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", nowhere)
            tracemalloc.start()
            assert handprop("predict", "m", "new.csv").status == 0
            _, most = tracemalloc.get_traced_memory()
            tracemalloc.stop()
        return most

    monkeypatch.setattr("handprop.tables.model.MOST_CELLS", 25_600)
    labels = np.arange(240) % 100
    hp.save("m", fit({"x": labels + 0.5, "y": labels}, task="classify", epochs=1).model)
    peak(256)  # compiles
    assert peak(2560) < 1.5 * peak(256)
