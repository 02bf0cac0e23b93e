import csv
import gc
import io
import json
import logging
import os
from pathlib import Path
from typing import NamedTuple

import jax
import pytest

from handprop import cli
from handprop.cli import environment
from handprop.training.run import Run

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # several workers may share one GPU
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its threads spin, which stalls the other workers
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_numpy_rank_promotion", "raise")
if jax.default_backend() != "cpu":  # the tolerances are float32's, not TF32's
    jax.config.update("jax_default_matmul_precision", "highest")
gc.set_threshold(100_000)  # tracing makes many small objects, and collecting them is slow


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def data_folder():
    if "HANDPROP_DATA" not in os.environ:
        pytest.skip("set HANDPROP_DATA to the folder of public data sets")
    return Path(os.environ["HANDPROP_DATA"]).resolve()


@pytest.fixture
def compilations(caplog):
    """A function that gives the programs compiled since it was last called."""

    def since_last():
        found = [
            r.getMessage()[:60] for r in caplog.records if r.getMessage().startswith("Compiling")
        ]
        caplog.clear()
        return found

    with caplog.at_level(logging.DEBUG, logger="jax._src.interpreters.pxla"):
        yield since_last


@pytest.fixture
def last_loop(monkeypatch):
    """A function that gives the latest training run's loop, lowered."""
    runs, advance = [], Run.advance
    monkeypatch.setattr(Run, "advance", lambda *args: runs.append(args[0]) or advance(*args))
    return lambda: runs[-1].lowered()


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def rows(self):
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))


@pytest.fixture
def handprop(capsys, monkeypatch, tmp_path):
    """Run the command in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(environment, "_cache_compilations", lambda: None)

    def run(*arguments):
        return Outcome(cli.main([str(argument) for argument in arguments]), *capsys.readouterr())

    return run
