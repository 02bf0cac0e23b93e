"""Rules about the source as a whole."""

import ast
import graphlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import handprop as hp

SOURCE = Path(hp.__file__).parent
FILES = {p.relative_to(SOURCE).as_posix(): p.read_text("utf-8") for p in SOURCE.rglob("*.py")}
AUTODIFF = {"grad", "value_and_grad", "vjp", "jvp", "jacfwd", "jacrev", "jacobian", "hessian"}
AUTODIFF |= {"linearize", "linear_transpose", "custom_vjp", "custom_jvp"}
# Each part may import only those before it. The parts of `tables` have their own order.
LAYERS = (  # noqa: SIM905
    "core interface checking research training storage tables saving exporting views demos"
    " sklearn cli __main__"
).split()
TABLE_LAYERS = (  # noqa: SIM905
    "notes settings statistics read cells tasks decide encode outputs act migration model score"
    " learn telling pipeline"
).split()


def test_only_the_checker_and_the_block_touch_automatic_differentiation():
    def names(text):
        nodes = list(ast.walk(ast.parse(text)))
        return {n.attr for n in nodes if isinstance(n, ast.Attribute)} | {
            n.name for n in nodes if isinstance(n, ast.alias)
        }

    users = {name for name, text in FILES.items() if names(text) & AUTODIFF}
    assert {name for name in users if not name.startswith("checking/")} == {"research/block.py"}


@pytest.mark.parametrize(("folder", "layers"), [("", LAYERS), ("tables/", TABLE_LAYERS)])
def test_imports_point_one_way(folder, layers):
    package = f"handprop.{folder}".replace("/", ".")
    for name, text in FILES.items():
        if name.startswith(folder) and name != f"{folder}__init__.py":
            own = name.removeprefix(folder).split("/")[0].removesuffix(".py")
            imported = set(re.findall(rf"from {re.escape(package)}(\w+)", text))
            assert imported <= set(layers[: layers.index(own) + 1]), name


def test_no_modules_import_each_other_in_a_cycle():
    def module(name):
        return f"handprop.{name.removesuffix('.py')}".replace("/", ".").removesuffix(".__init__")

    graph = {
        module(n): re.findall(r"^from (handprop[\w.]+) import [A-Z_a-z]", t, re.M)
        for n, t in FILES.items()
    }
    for name, imported in graph.items():  # `from package import module` is no cycle
        graph[name] = [each for each in imported if not f"{name}.".startswith(f"{each}.")]
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(FILES)


def test_the_loop_knows_nothing_of_meshes_processes_or_the_kernel():
    for name in ("training/loop.py", "training/step.py"):
        assert not re.search(r"mesh|process|kernel|backend\.\w+ import", FILES[name], re.I)


def test_importing_loads_no_table_library_and_changes_no_setting():
    script = """
import sys, jax
before = dict(jax.config.values)
from handprop import *
assert {name: jax.config.values[name] for name in before} == before
assert not {"pyarrow", "pandas", "sklearn", "tqdm", "optax", "bs4", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("function", [hp.save, hp.export, hp.explain_row])
def test_a_signature_that_names_a_table_model_can_be_read(function):
    assert "TableModel" in str(inspect.signature(function))
