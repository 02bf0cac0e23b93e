"""The `handprop` command."""

import contextlib
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from handprop.cli import signals
from handprop.cli.parser import build_parser
from handprop.views.text import note

BROKEN_PIPE = 141


def main(arguments: Sequence[str] | None = None) -> int:
    if sys.stderr is None:  # print would send the notes to standard output
        sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    options = build_parser().parse_args(arguments)
    try:
        _expect_output(options.command)
        # Imported only now, so that --help and a mistyped option do not wait for JAX.
        importlib.import_module("handprop.cli.environment").prepare(options.device, options.command)
        status: int = importlib.import_module(f"handprop.cli.{options.command}").run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        note("Interrupted.")
        return signals.exit_status()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except Exception as error:
        if (cause := _cause(error)) is None:
            raise
        note(f"handprop: error: {cause}")
        return 1
    return status


def _expect_output(command: str) -> None:
    if sys.stdout is not None:
        return
    if command != "train":
        raise ValueError("standard output is closed, so the results would be lost")
    note("Standard output is closed, so the scores will appear here.")
    sys.stdout = sys.stderr


def _cause(error: Exception) -> str | None:
    """What to tell the user, or None for a fault of our own, which deserves its traceback."""
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
        detail = str(error).partition("\n")[0][:200] or "no detail"
        return (
            f"out of memory ({detail}). Use fewer rows or columns, or a smaller --batch-size,"
            " --layers or --members; on a GPU, try --device cpu"
        )
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) if isinstance(error, ValueError | OSError | FloatingPointError) else None


class _WithoutPandas:
    """Arrow imports pandas if it can, for nothing that we use, and that slows a small command."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command does not use pandas", name=name)


def exit_with(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command as this process."""
    signals.install()
    gc.set_threshold(1_000_000)  # importing and tracing make many objects, and almost no garbage
    sys.meta_path.insert(0, _WithoutPandas())
    status = main(arguments)
    with contextlib.suppress(OSError, AttributeError):
        sys.stdout.flush()
    # Every file is closed. Python's own shutdown is slow, and crashes XLA if it is still compiling.
    os._exit(status)
