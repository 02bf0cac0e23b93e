"""JAX's process-wide settings. The command owns its process; the library never sets these."""

import contextlib
import os
import re

import jax
import platformdirs

from handprop.cli import compile_cache


def prepare(device: str | None, command: str) -> None:
    _cache_compilations()
    # Only training can be worth a GPU's start. The other commands mostly read and write.
    if command != "train" if device is None else device.startswith("cpu"):
        stay_on_cpu()
    if device is None:
        return
    if not re.fullmatch(r"\w+(:\d+)?", device):
        raise ValueError(f"write a device as cpu, gpu or gpu:1, not {device!r}")
    platform, _, number = device.partition(":")
    try:
        jax.config.update("jax_default_device", jax.devices(platform)[int(number or 0)])
    except (RuntimeError, IndexError) as error:
        found = ["cpu", *(f"{d.platform}:{d.id}" for d in jax.devices() if d.platform != "cpu")]
        message = f"there is no device {device!r}: JAX finds only {', '.join(found)}"
        if found == ["cpu"] and platform in ("gpu", "cuda"):
            message += (
                ". For an NVIDIA GPU, install handprop[cuda], which needs driver 580 and compute"
                " capability 7.5 or later. For an older driver or card, install jax[cuda12]"
            )
        raise ValueError(message) from error


def stay_on_cpu() -> None:
    """Before JAX's first operation, this keeps it from starting a GPU and claiming its memory."""
    if not jax.config.values["jax_platforms"]:
        jax.config.update("jax_platforms", "cpu")


def _cache_compilations() -> None:
    """The cache holds machine code, so it is used only if nobody else can write to it."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = platformdirs.user_cache_path("handprop")
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        if os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o022):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
            compile_cache.delete_bad_entries_when_met(folder)
            compile_cache.delete_oldest(folder)
