"""Rules about the source as a whole."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import handprop as hp

SOURCE = Path(hp.__file__).parent
FILES = {p.relative_to(SOURCE).as_posix(): p.read_text("utf-8") for p in SOURCE.rglob("*.py")}
AUTODIFF = {"grad", "value_and_grad", "vjp", "jvp", "jacfwd", "jacrev", "jacobian", "hessian"}
AUTODIFF |= {"linearize", "linear_transpose", "custom_vjp", "custom_jvp"}
MAY_IMPORT = {
    "core": {"core"},
    "training": {"core", "training"},
    "research": {"core", "research"},
    "tables": {"core", "training", "research", "tables", "storage", "checkpoints"},
}


def test_only_the_checker_and_the_block_touch_automatic_differentiation():
    def names(text):
        nodes = list(ast.walk(ast.parse(text)))
        return {n.attr for n in nodes if isinstance(n, ast.Attribute)} | {
            n.name for n in nodes if isinstance(n, ast.alias)
        }

    users = {name for name, text in FILES.items() if names(text) & AUTODIFF}
    assert users == {"core/check_gradients.py", "core/check_slopes.py", "research/block.py"}


def test_imports_point_toward_the_core():
    for name, text in FILES.items():
        if allowed := MAY_IMPORT.get(name.split("/")[0]):
            assert set(re.findall(r"from handprop(?:\.| import )(\w+)", text)) <= allowed, name


def test_importing_loads_no_table_library_and_changes_no_setting():
    script = """
import sys, jax
before = dict(jax.config.values)
from handprop import *
assert {name: jax.config.values[name] for name in before} == before
assert not {"duckdb", "pandas", "sklearn", "tqdm", "optax", "bs4", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
