"""JAX's process-wide settings. The command owns its process; the library never sets these."""

import contextlib
import os

import jax
import platformdirs


def prepare(device: str | None) -> None:
    _cache_compilations()
    if device is None:
        return
    platform, _, number = device.partition(":")
    try:
        jax.config.update("jax_default_device", jax.devices(platform)[int(number or 0)])
    except (RuntimeError, IndexError, ValueError) as error:
        found = ", ".join(sorted({"cpu", *(each.platform for each in jax.devices())}))
        raise ValueError(f"there is no device {device!r}: JAX finds only {found}") from error


def device_name() -> str:
    return str(next(iter(jax.device_put(0).devices())).device_kind)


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
