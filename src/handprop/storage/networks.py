"""Networks as the description and arrays of a model file."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

import jax

from handprop.core.activations import ACTIVATIONS, Activation, is_built_in
from handprop.core.layers import KINDS, is_built_in_kind
from handprop.core.layers.layer import Layer
from handprop.core.network import Network
from handprop.storage.container import Arrays, StrPath

type Description = dict[str, Any]
type OwnActivations = Iterable[Activation] | Mapping[str, Activation]
type OwnKinds = Iterable[type[Layer]]


def describe(net: Network) -> Description:
    activations = [layer.activation for layer in net.layers]
    _expect_distinct_names({f: f.name for f in activations if not is_built_in(f)}, "activations")
    own_kinds = {type(layer): layer.kind for layer in net.layers if not is_built_in_kind(layer)}
    _expect_distinct_names(own_kinds, "kinds of layer")
    return {
        "activations": [{"name": f.name, "built_in": is_built_in(f)} for f in activations],
        "layers": [
            {"name": x.kind, "built_in": is_built_in_kind(x), "settings": _settings(x)}
            for x in net.layers
        ],
        "skips": net.skips,
        "frozen": net.frozen,
    }


def _expect_distinct_names(names: Mapping[Any, str], what: str) -> None:
    for name, count in Counter(names.values()).most_common(1):
        if count > 1:
            raise ValueError(
                f"two different {what} are both named {name!r}, so a file could not tell them"
                " apart: give each its own name"
            )


def _settings(layer: Layer) -> Description:
    names = [f.name for f in fields(layer) if f.metadata.get("static") and f.name != "activation"]
    settings = {name: getattr(layer, name) for name in names}
    for name, value in settings.items():
        if _as_tuples(json.loads(json.dumps(value, default=repr))) != value:
            raise TypeError(
                f"{layer.kind}.{name} cannot be saved: a file holds only numbers, text, None and"
                f" tuples of them, not {value!r}"
            )
    return settings


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def _parameter_names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind) if not field.metadata.get("static")]


def network_arrays(net: Network, prefix: str) -> Arrays:
    arrays = {}
    for i, layer in enumerate(net.layers):
        for name in _parameter_names(layer):
            if (array := getattr(layer, name)) is None:
                continue
            if not jax.tree_util.all_leaves([array]):
                raise TypeError(f"{layer.kind}.{name} cannot be saved, since it is not one array")
            arrays[f"{prefix}.{i}.{name}"] = array
    return arrays


def network_from(
    description: Description,
    arrays: Arrays,
    prefix: str,
    path: StrPath,
    activations: OwnActivations,
    kinds: OwnKinds,
) -> Network:
    activations = [activations] if isinstance(activations, Activation) else activations
    if not isinstance(activations, Mapping):
        activations = {activation.name: activation for activation in activations}
    own_kinds = {kind.__name__: kind for kind in ([kinds] if isinstance(kinds, type) else kinds)}
    layers = []
    for i, (entry, f) in enumerate(
        zip(description["layers"], description["activations"], strict=True)
    ):
        activation = (ACTIVATIONS if f["built_in"] else activations).get(f["name"])
        kind: Any = (KINDS if entry["built_in"] else own_kinds).get(entry["name"])
        if not isinstance(activation, Activation):
            how = f"activations={{{f['name']!r}: hp.elementwise(f, df)}}"
            raise _missing(path, f"activation {f['name']!r}", how)
        if kind is None:
            raise _missing(path, f"layer {entry['name']!r}", f"kinds=[{entry['name']}]")
        parameters = {name: arrays.get(f"{prefix}.{i}.{name}") for name in _parameter_names(kind)}
        settings = {name: _as_tuples(value) for name, value in entry["settings"].items()}
        layers.append(kind(**parameters, **settings, activation=activation))
    return Network(tuple(layers), _as_tuples(description["skips"]), tuple(description["frozen"]))


def _missing(path: StrPath, what: str, how: str) -> ValueError:
    return ValueError(
        f"{path} uses the user-made {what}. A file holds no code, so hand it back:"
        f" load(path, {how})"
    )


def from_version_1(old: Description) -> Description:
    """Its networks were all dense, and its states did not record their rule."""
    dense = {"name": "Dense", "built_in": True, "settings": {}}
    return old | {
        "layers": [dense for _ in old["activations"]],
        "skips": [],
        "frozen": [],
        "rule": None,
    }
