"""Networks and training states as the description and arrays of a model file."""

from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from handprop.core.activations import ACTIVATIONS, Activation, is_built_in
from handprop.core.layers.dense import Dense
from handprop.core.network import Network
from handprop.storage import container
from handprop.storage.container import Arrays, Contents, StrPath
from handprop.training.state import Best, SavedOptimizerState, TrainState

COUNTERS = ("step", "epoch", "seed")

OwnActivations = Iterable[Activation] | Mapping[str, Activation]


def pack(model: Network | TrainState) -> Contents:
    description: dict[str, Any] = {}
    arrays: Arrays
    if isinstance(model, Network):
        description["kind"], net, arrays = "network", model, {}
    else:
        description["kind"], net = "state", model.network
        description["optimizer"], arrays = _state_parts(model)
    description["activations"] = _activation_names(net)
    return Contents(description, arrays | _network_arrays(net, "layers"))


def unpack(contents: Contents, path: StrPath, activations: OwnActivations = ()) -> Any:
    """The network or the state in the contents of the file at `path`."""
    description, arrays = contents.description, contents.arrays
    if any(jax.dtypes.canonicalize_dtype(a.dtype) != a.dtype for a in arrays.values()):
        raise ValueError(
            f"{path} holds float64 numbers, which JAX would narrow to float32: load and use it"
            " inside `with jax.enable_x64(True):`"
        )
    activations = [activations] if isinstance(activations, Activation) else activations
    own = activations if isinstance(activations, Mapping) else {a.name: a for a in activations}
    chosen = []
    for entry in description["activations"]:
        name, known = entry["name"], ACTIVATIONS if entry["built_in"] else own
        if not isinstance(known.get(name), Activation):
            raise ValueError(
                f"{path} uses the user-made activation {name!r}. A file holds no code, so hand it"
                f" back: load(path, activations={{{name!r}: hp.elementwise(f, df)}})"
            )
        chosen.append(known[name])
    arrays = jax.device_put(arrays)
    net = _network_from(arrays, "layers", chosen)
    if description["kind"] == "state":
        return _state_from(net, description["optimizer"], arrays)
    return net


def save_state(path: StrPath, state: TrainState) -> None:
    container.write(path, pack(state))


def _activation_names(net: Network) -> list[dict[str, Any]]:
    own: dict[str, Activation] = {}
    for activation in (layer.activation for layer in net.layers):
        if (
            not is_built_in(activation)
            and own.setdefault(activation.name, activation) != activation
        ):
            raise ValueError(
                f"two different activations are both named {activation.name!r}, so a file could not"
                " tell them apart: give each its own name="
            )
    return [{"name": x.activation.name, "built_in": is_built_in(x.activation)} for x in net.layers]


def _network_arrays(net: Network, prefix: str) -> Arrays:
    return {
        f"{prefix}.{i}.{part}": getattr(layer, part)
        for i, layer in enumerate(net.layers)
        for part in ("weight", "bias")
    }


def _network_from(arrays: Arrays, prefix: str, activations: list[Activation]) -> Network:
    return Network(
        tuple(
            Dense(
                arrays[f"{prefix}.{i}.weight"], arrays[f"{prefix}.{i}.bias"], activation=activation
            )
            for i, activation in enumerate(activations)
        )
    )


def _state_parts(state: TrainState) -> tuple[list[dict[str, Any]], Arrays]:
    arrays = {name: getattr(state, name) for name in COUNTERS if getattr(state, name) is not None}
    if best := state.best:
        arrays |= _network_arrays(best.network, "best.layers")
        arrays |= {f"best.{name}": getattr(best, name) for name in Best._fields[1:]}
    memory, entries = SavedOptimizerState.of(state.optimizer_state), []
    for i, (path, array) in enumerate(zip(memory.paths, memory.arrays, strict=True)):
        is_key = jnp.issubdtype(getattr(array, "dtype", np.float32), jax.dtypes.prng_key)
        entries.append({"path": path, "key": str(jax.random.key_impl(array)) if is_key else None})
        arrays[f"optimizer.{i}"] = jax.random.key_data(array) if is_key else jnp.asarray(array)
    return entries, arrays


def _state_from(net: Network, entries: list[dict[str, Any]], arrays: Arrays) -> TrainState:
    def optimizer_array(i: int, impl: str | None) -> Any:
        array = arrays[f"optimizer.{i}"]
        return jax.random.wrap_key_data(array, impl=impl) if impl else array

    memory = SavedOptimizerState(
        tuple(optimizer_array(i, entry["key"]) for i, entry in enumerate(entries)),
        tuple(entry["path"] for entry in entries),
    )
    best = None
    if "best.loss" in arrays:
        kept = _network_from(arrays, "best.layers", [layer.activation for layer in net.layers])
        best = Best(kept, *(arrays[f"best.{name}"] for name in Best._fields[1:]))
    return TrainState(
        net, memory, best=best, step=arrays["step"], epoch=arrays["epoch"], seed=arrays.get("seed")
    )
