import logging
import os
from pathlib import Path

import jax
import pytest

jax.config.update("jax_numpy_rank_promotion", "raise")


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
