"""From a table to a model, its scores and its notes. `pipeline.py` tells the story."""

import lazy_loader

# The names load on first use, so that the command's help can read the settings without JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
