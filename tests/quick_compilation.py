"""Most tests compile for far longer than they run, so their machine code is left unoptimised.

The mark `optimised` gives a test the compiler's full effort, and `--optimised` gives it to all.
"""

import os

import jax
import pytest

from handprop.training.backend import kernel


def pytest_addoption(parser):
    parser.addoption("--optimised", action="store_true", help="compile as users' programs do")


def pytest_configure(config):
    config.addinivalue_line("markers", "optimised: trains for long, or tests the compiler's output")
    if config.getoption("optimised"):
        return
    one_thread = "--xla_cpu_parallel_codegen_split_count=1"  # the workers take all the cores
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {one_thread}".strip()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    is_quick = not (item.config.getoption("optimised") or item.get_closest_marker("optimised"))
    jax.config.update("jax_disable_most_optimizations", is_quick)
    with pytest.MonkeyPatch.context() as patch:
        if is_quick:
            patch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # for child processes
            patch.setitem(kernel.OPTIONS, "xla_backend_optimization_level", 0)
        return (yield)
