"""A network or a training state as the contents of a model file."""

from typing import Any

import jax
import jax.numpy as jnp

from handprop.core.network import Network
from handprop.interface.checks import is_key
from handprop.storage import container
from handprop.storage.container import Arrays, Contents, StrPath
from handprop.storage.networks import (
    OwnActivations,
    OwnKinds,
    describe,
    from_version_1,
    network_arrays,
    network_from,
)
from handprop.training.state import Best, SavedTree, TrainState

COUNTERS = ("step", "epoch", "seed")


def pack(model: Network | TrainState) -> Contents:
    if isinstance(model, Network):
        return Contents(describe(model) | {"kind": "network"}, network_arrays(model, "layers"))
    description, arrays, _ = pack(model.network)
    arrays |= {name: getattr(model, name) for name in COUNTERS if getattr(model, name) is not None}
    if best := model.best:
        arrays |= network_arrays(best.network, "best.layers")
        arrays |= {f"best.{name}": getattr(best, name) for name in Best._fields[1:]}
    description |= {"kind": "state", "rule": None}
    description["optimizer"] = _add_tree(SavedTree.of(model.optimizer_state), "optimizer", arrays)
    if model.rule is not None:
        rule = SavedTree.of(model.rule)
        description["rule"] = {"name": rule.name, "arrays": _add_tree(rule, "rule", arrays)}
    return Contents(description, arrays)


def unpack(
    contents: Contents, path: StrPath, activations: OwnActivations = (), kinds: OwnKinds = ()
) -> Any:
    """The network or the state in the contents of the file at `path`."""
    description, arrays, version = contents
    description = from_version_1(description) if version == 1 else description
    if any(jax.dtypes.canonicalize_dtype(a.dtype) != a.dtype for a in arrays.values()):
        raise ValueError(
            f"{path} holds float64 numbers, which JAX would narrow to float32: load and use it"
            " inside `with jax.enable_x64(True):`"
        )
    arrays = jax.device_put(arrays)
    net = network_from(description, arrays, "layers", path, activations, kinds)
    if description["kind"] != "state":
        return net
    best, rule = None, description["rule"]
    if "best.loss" in arrays:
        kept = [arrays[name] for name in network_arrays(net, "best.layers")]
        counts = (arrays[f"best.{name}"] for name in Best._fields[1:])
        best = Best(jax.tree.unflatten(jax.tree.structure(net), kept), *counts)
    return TrainState(
        network=net,
        optimizer_state=_tree_from(description["optimizer"], "optimizer", arrays),
        step=arrays["step"],
        epoch=arrays["epoch"],
        seed=arrays.get("seed"),
        best=best,
        rule=rule and _tree_from(rule["arrays"], "rule", arrays, rule["name"]),
    )


def save_state(path: StrPath, state: TrainState) -> None:
    container.write(path, pack(state))


def _add_tree(tree: SavedTree, prefix: str, arrays: Arrays) -> list[dict[str, Any]]:
    """Add the tree's arrays, and return their description."""
    entries = []
    for i, (path, array) in enumerate(zip(tree.paths, tree.arrays, strict=True)):
        kind_of_key = str(jax.random.key_impl(array)) if is_key(array) else None
        entries.append({"path": path, "key": kind_of_key})
        arrays[f"{prefix}.{i}"] = jax.random.key_data(array) if kind_of_key else jnp.asarray(array)
    return entries


def _tree_from(
    entries: list[dict[str, Any]], prefix: str, arrays: Arrays, name: str = ""
) -> SavedTree:
    def array(i: int, kind_of_key: str | None) -> Any:
        saved = arrays[f"{prefix}.{i}"]
        return jax.random.wrap_key_data(saved, impl=kind_of_key) if kind_of_key else saved

    leaves = tuple(array(i, entry["key"]) for i, entry in enumerate(entries))
    return SavedTree(leaves, tuple(entry["path"] for entry in entries), name)
