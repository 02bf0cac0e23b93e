"""`save` and `load`, for networks, training states and table models. Loading runs no code."""

from __future__ import annotations  # so that `inspect.signature` needs no TableModel

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from handprop.core.network import Network
from handprop.storage import container
from handprop.storage.container import Contents, StrPath
from handprop.storage.networks import OwnActivations, OwnKinds
from handprop.storage.states import pack, unpack
from handprop.training.backend.devices import on_host
from handprop.training.state import TrainState

if TYPE_CHECKING:
    from handprop.tables.model import TableModel


def save(path: StrPath, model: Network | TrainState | TableModel) -> None:
    """Write a network, a stack, a training state or a table model to one safetensors file.

    The file appears whole or not at all. User-made activations and layers are saved by name.
    """
    if isinstance(model, Network | TrainState):
        contents = pack(model)
    elif hasattr(model, "describe") and hasattr(model, "networks"):
        description, arrays, _ = pack(model.networks)
        # An array, because the columns' values can outgrow the limit on a safetensors header.
        table = np.frombuffer(json.dumps(model.describe()).encode(), np.uint8)
        contents = Contents(description | {"kind": "table model"}, arrays | {"table": table})
    else:
        raise TypeError(
            "save takes a path and then a network, a training state or a table model (of a result,"
            f" its .network or .state), not {type(model).__name__}"
        )
    container.write(path, contents)


def load(path: StrPath, activations: OwnActivations = (), kinds: OwnKinds = ()) -> Any:
    """Read the network, stack, training state or table model that `save` wrote.

    A file holds no code. So hand back any user-made `activations`, in a list or by name, and the
    classes of any user-made `kinds` of layer. The arrays are on the CPU, unless you have set
    `jax.default_device`.
    """
    with on_host():
        return _loaded(path, activations, kinds)


def _loaded(path: StrPath, activations: OwnActivations, kinds: OwnKinds) -> Any:
    contents = container.read(path)
    if contents.description["kind"] != "table model":
        return unpack(contents, path, activations, kinds)

    # Imported here, so that `import handprop` loads no table library.
    from handprop.tables.migration import from_version_1
    from handprop.tables.model import TableModel

    if contents.version == 1:
        table = from_version_1(contents.description["table"])
    else:
        table = json.loads(contents.arrays.pop("table").tobytes())
    return TableModel.from_description(table, unpack(contents, path, activations))
