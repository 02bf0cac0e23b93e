"""The `handprop` command."""

import contextlib
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from handprop.cli.parser import build_parser
from handprop.views.text import note

INTERRUPTED, BROKEN_PIPE = 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    options = build_parser().parse_args(arguments)
    try:
        # Imported only now, so that --help and a mistyped option do not wait for JAX.
        importlib.import_module("handprop.cli.environment").prepare(options.device, options.command)
        status: int = importlib.import_module(f"handprop.cli.{options.command}").run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        note("Interrupted.")
        return INTERRUPTED
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except (ValueError, OSError, FloatingPointError, MemoryError) as error:
        cause = str(error) or "out of memory"
        if isinstance(error, OSError) and error.filename:
            cause = f"{error.filename}: {error.strerror}"
        note(f"handprop: error: {cause}")
        return 1
    return status


def exit_with(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command as this process."""
    gc.set_threshold(1_000_000)  # importing and tracing make many objects, and almost no garbage
    status = main(arguments)
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    # Every file is closed. Python's own shutdown is slow, and crashes XLA if it is still compiling.
    os._exit(status)
