"""The container: one safetensors file with a version and a checksum, written atomically."""

import contextlib
import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

FORMAT_VERSION = 2
MODEL_MARK = b'{"__metadata__":{"handprop"'  # follows the eight bytes that give the header's length

type StrPath = str | os.PathLike[str]
type Arrays = dict[str, Any]


class Contents(NamedTuple):
    description: dict[str, Any]
    arrays: Arrays
    version: int = FORMAT_VERSION


def write(path: StrPath, contents: Contents) -> None:
    # safetensors writes an array's memory as it lies, so a transposed view must be copied.
    arrays = {name: np.asarray(array, order="C") for name, array in contents.arrays.items()}
    text = json.dumps(contents.description)
    header = {"version": FORMAT_VERSION, "sha256": _digest(text, arrays), "description": text}
    write_atomically(path, safetensors.numpy.save(arrays, {"handprop": json.dumps(header)}))


def write_atomically(path: StrPath, content: bytes) -> None:
    with _beside(path) as (target, scratch):
        with scratch.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(target)


def expect_writable(path: StrPath, kind: str = "handprop model", mark: bytes = MODEL_MARK) -> None:
    """Raise now what writing would raise later, and protect a file of another kind."""
    with _beside(path) as (target, _):
        start = b""
        if target.exists():
            with target.open("rb") as file:
                start = file.read(8 + len(mark))
    if start and mark not in start:
        raise ValueError(f"{path} is not a {kind}, so it stays: choose another name")


@contextlib.contextmanager
def _beside(path: StrPath) -> Iterator[tuple[Path, Path]]:
    """The file that `path` leads to, and an empty one in its folder that can be renamed over it."""
    target = Path(path).resolve()
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise OSError(
            f"cannot write {path}: it is {'read-only' if target.is_file() else 'not a file'}"
        )
    scratch = target.with_name(f".handprop-{secrets.token_hex(8)}.tmp")
    try:
        scratch.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, scratch)
        yield target, scratch
    except OSError as error:
        raise type(error)(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


def read(path: StrPath) -> Contents:
    Path(path).open("rb").close()  # a missing file or a folder gets the usual error
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = (file.metadata() or {}).get("handprop")
            names = file.keys() if header else []
            arrays = {name: file.get_tensor(name) for name in names}
    except (safetensors.SafetensorError, OSError) as error:
        raise ValueError(f"{path} is not a handprop model file, or is damaged ({error})") from error
    if header is None:
        raise ValueError(f"{path} is a safetensors file, but not a handprop model")
    is_newer = False
    try:
        fields = json.loads(header)
        is_newer = fields["version"] > FORMAT_VERSION
        digest = _digest(fields["description"], arrays)
        is_whole = fields["version"] >= 1 and fields["sha256"] == digest
    except ValueError, KeyError, TypeError:
        is_whole = False
    if is_newer:
        raise ValueError(
            f"{path} has format version {fields['version']}, which is newer than this handprop"
            f" reads ({FORMAT_VERSION}): upgrade handprop"
        )
    if not is_whole:
        raise ValueError(f"{path} is damaged: its contents do not match their checksum")
    return Contents(json.loads(fields["description"]), arrays, fields["version"])


def _digest(text: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
