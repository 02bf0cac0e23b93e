"""`explain`: one sample's way through a network, for a terminal, a notebook or a page."""

from __future__ import annotations  # so that `inspect.signature` needs no TableModel

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from handprop.core.backprop import SendDown, backprop, forward, gradients, loss_value
from handprop.core.layers.dense import Dense
from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.interface.batches import checked_batch
from handprop.interface.checks import as_setting, expect_count
from handprop.interface.losses import cross_entropy
from handprop.interface.networks import expect_network
from handprop.interface.own_functions import Rule, as_rule, backpropagation
from handprop.storage.container import StrPath
from handprop.views.answer import Answer
from handprop.views.arithmetic import Arithmetic
from handprop.views.diagram import diagram
from handprop.views.page import render, write_page
from handprop.views.steps import Probe, Step, tell
from handprop.views.text import plain

if TYPE_CHECKING:
    from handprop.tables.model import TableModel

WIDTH, STEP = 80, 1e-5


@dataclass(frozen=True, repr=False)
class Explanation:
    """What `explain` returns. Print it, show it in a notebook, or `save` it as a page."""

    steps: list[Step]
    numbers: Arithmetic
    probe: Probe
    names: list[str]  # of the inputs
    classes: list[str]  # of the outputs, if they have names
    caption: str
    answer: Answer | None = None  # of the table model that the network is part of

    def __repr__(self) -> str:
        def wrapped(text: str, indent: int) -> str:
            lead = " " * indent
            return textwrap.fill(
                plain(text),
                WIDTH,
                initial_indent=lead,
                subsequent_indent=lead + "    ",
                break_on_hyphens=False,
            )

        blocks = ["\n".join(self.answer.lines())] if self.answer else []
        if self.caption:
            blocks.append(textwrap.fill(plain(self.caption), WIDTH))
        for number, step in enumerate(self.steps, 1):
            head = [
                f"{number}. {step.title}",
                wrapped(step.equation, 3),
                wrapped(f"shapes: {step.shapes}", 3),
            ]
            blocks.append("\n".join([*head, "", *(wrapped(line, 5) for line in step.lines)]))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        return render("notebook.html", answer=self.answer, caption=self.caption, steps=self.steps)

    def save(self, path: StrPath) -> None:
        """Write one HTML file, which works offline."""
        write_page(
            path,
            "steps.html",
            title=self.answer.title if self.answer else "One sample, step by step",
            answer=self.answer,
            caption=self.caption,
            steps=self.steps,
            diagram=diagram(self.numbers, self.names, self.classes),
        )


def explain(
    net: Network,
    x: ArrayLike,
    y: ArrayLike,
    *,
    loss: str | Loss,
    rate: float = 0.5,
    weight: tuple[int, int, int] | None = None,
    names: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    digits: int | None = None,
    caption: str = "",
    rule: Rule = backpropagation,
) -> Explanation:
    """Walk one sample through the forward pass, the loss, the backward pass and one update.

    Args:
        rate: the learning rate of that update.
        weight: (layer, unit, input) of the weight to trace. By default it is the first layer's
            with the largest gradient.
        names: of the inputs.
        classes: the names of the outputs.
        digits: how many to show: 4 by default, and 9 for a float64 network.
        rule: the learning rule whose deltas and update to show.

    Raises:
        TypeError: unless the network is a plain dense one.
    """
    _expect_plain(net)
    with jax.enable_x64(net.layers[0].weight.dtype == np.float64):
        xs, ys, loss = checked_batch(net, np.asarray(x)[None], np.asarray(y)[None], loss)
        rate, digits = (
            as_setting(rate, "the rate"),
            (9 if net.dtype == np.float64 else 4) if digits is None else digits,
        )
        expect_count(digits, "digits")
        before, after, trace, signals, grads, updated, sent, d_output = jax.device_get(
            _one_update(net, xs[0], ys[0], rate, loss, as_rule(rule))
        )
    is_index = loss == cross_entropy and ys.ndim == 1
    target = np.arange(net.sizes[-1]) == ys[0] if is_index else np.ravel(ys[0])
    numbers = Arithmetic(
        net=jax.device_get(net),
        trace=trace,
        signals=signals,
        grads=grads,
        updated=updated,
        sent=sent,
        is_chain_rule=rule is backpropagation,
        target=target.astype(float),
        d_output=d_output,
        rate=rate,
        digits=digits,
    )
    labels = [f"x[{k}]" for k in range(net.sizes[0])] if names is None else list(map(str, names))
    if len(labels) != net.sizes[0]:
        raise ValueError(f"the network has {net.sizes[0]} inputs, but got {len(labels)} names")
    outputs = [] if classes is None else list(map(str, classes))
    if outputs and len(outputs) != net.sizes[-1]:
        raise ValueError(f"the network has {net.sizes[-1]} outputs, but got {len(outputs)} classes")
    probe = _probe(numbers.net, xs[0], ys[0], loss, weight or (0, *numbers.weights(0, 1)[0]))
    return Explanation(
        tell(numbers, None if names is None else labels, loss.name, before, after, probe),
        numbers,
        probe,
        labels,
        outputs,
        caption,
    )


def explain_row(
    model: TableModel, data: Any, row: int = 0, *, rate: float = 0.01, **options: Any
) -> Explanation:
    """A table model's answer for one row of `data`, its reasons, and one network's arithmetic.

    `row` counts from 0, and needs no target. `options` are those of the model's `predict`.
    """
    from handprop.views.table_row import explain_table_row  # `import handprop` loads no tables

    model = getattr(model, "model_", model)  # of an estimator
    table, conventions, _ = model.open_table(data, options)
    expect_count(row, "row", least=0)
    if row >= table.rows:
        raise ValueError(f"row counts from 0 to {table.rows - 1:,}, not {row}")
    return explain_table_row(
        model, table.part(slice(row, row + 1)), conventions, f"Row {row}", rate
    )


def _expect_plain(net: Network) -> None:
    expect_network(net)
    for i, layer in enumerate(net.layers):
        faults = {
            f"is of the kind {layer.kind}": type(layer) is not Dense,
            "has no bias": getattr(layer, "bias", None) is None,
            "has a multiplier": getattr(layer, "multiplier", 1) != 1,
            "begins a residual block": any(start == i for start, _ in net.skips),
            "is frozen": i in net.frozen,
        }
        for fault in (fault for fault, applies in faults.items() if applies):
            raise TypeError(
                f"explain shows the arithmetic of z = W x + b, but layer {i} {fault}. hp.backprop"
                " gives the trace and the deltas of any network"
            )


@partial(jax.jit, static_argnames="loss")
def _one_update(
    net: Network, x: Array, y: Array, rate: Array, loss: Loss, rule: SendDown | None
) -> tuple[Any, ...]:
    value, trace, signals = backprop(net, x, y, loss, rule=rule)
    deltas, sent = signals.deltas, []
    for i, (layer, step) in enumerate(zip(net.layers, trace.layers, strict=True)):
        if rule is None:
            sent.append(layer.backward(step.input, deltas[i]))
        else:
            sent.append(rule(i, layer, deltas[i], deltas[-1], trace))
    grads = gradients(net, trace, signals.deltas)
    updated = jax.tree.map(lambda theta, grad: theta - rate * grad, net, grads)
    is_from_z = loss.after(net.layers[-1].activation)
    d_output = None if is_from_z else loss.derivative(trace.output, y)
    return value, _loss_of(updated, x, y, loss), trace, signals, grads, updated, sent, d_output


@partial(jax.jit, static_argnames="loss")
def _loss_of(net: Network, x: Array, y: Array, loss: Loss) -> Array:
    return loss_value(net, forward(net, x), y, loss)


def _probe(net: Network, x: Any, y: Any, loss: Loss, weight: tuple[int, int, int]) -> Probe:
    i, j, k = weight
    if not (0 <= i < len(net.layers) and 0 <= j < net.sizes[i + 1] and 0 <= k < net.sizes[i]):
        raise ValueError(
            f"a network of sizes {net.sizes} has no weight at (layer, unit, input) = {weight}"
        )

    def moved(step: float) -> float:
        copy = jax.tree.map(lambda array: np.array(array, np.float64), net)
        copy.layers[i].weight[j, k] += step
        with jax.enable_x64(True):
            return float(_loss_of(copy, x, y, loss))

    return Probe(i, j, k, STEP, moved(STEP), moved(-STEP))
