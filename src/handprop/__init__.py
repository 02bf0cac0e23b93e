"""Neural networks in JAX, with a backward pass that you can read, check and change."""

import lazy_loader

__version__ = "0.1.0"

# The public names are in __init__.pyi. They load on first use, so `handprop --help` needs no JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
