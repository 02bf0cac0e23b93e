"""What is compiled: each way to train, and each other function that does arithmetic."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import baseline
import jax
import numpy as np
import optax
from card import compiled, compiled_inside
from hlo import Program

import handprop as hp
from handprop import tables
from handprop.checking import differences, gradients
from handprop.tables import outputs
from handprop.tables.act import reasons

KEY, STEPS, LOSS = jax.random.key(0), 40, "cross_entropy"
SHAPES = [([8, 16, 16, 3], 32), ([16, 100, 26], 200), ([54, 256, 256, 256, 7], 256)]
DENSE = hp.init(KEY, [16, 32, 32, 4], "tanh", "softmax")
BLOCK = hp.residual([hp.layer_norm(), hp.dense(64, "gelu"), hp.dense(32)])
EMBEDDED = hp.build(KEY, 2, [hp.embedding(500, 16), BLOCK, hp.dense(4, "softmax")])


def rows_for(net: hp.Network, count: int) -> tuple[np.ndarray, np.ndarray]:
    return np.ones((count, net.sizes[0]), np.float32), np.zeros(count, np.int32)


def training(net: hp.Network, batch: int, members: int = 0, **more: Any) -> Callable[[], Any]:
    settings = {"loss": LOSS, "optimizer": hp.adam(1e-3), "batch_size": batch, "key": KEY} | more
    fit, nets = (hp.fit_ensemble, [net] * members) if members else (hp.fit, net)
    return partial(fit, nets, *rows_for(net, STEPS * batch), epochs=1, **settings)


def baselines(net: hp.Network, batch: int, members: int = 0) -> Program:
    train = baseline.trainer(baseline.loss_function("relu", "softmax", LOSS), optax.adam(1e-3))
    orders = np.zeros((1, STEPS, batch), np.int32)
    if members:
        train, net = jax.vmap(train, (0, None, None, 0)), hp.stack([net] * members)
        orders = np.stack([orders] * members)
    return compiled(train, baseline.params_of(net), *rows_for(net, STEPS * batch), orders)


def table(rows: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    size, shop = random.normal(size=rows), random.integers(rows // 20, size=rows)
    kind = random.choice(["new", "used"], rows)
    price = size + np.sin(shop) + (kind == "new")
    return {"size": size, "shop": np.char.add("shop", shop.astype(str)), "kind": kind, "y": price}


def trainings() -> Iterator[tuple[str, Callable[[], Any], Callable[[], Program] | None]]:
    """A name, a call that trains, and the same training by `jax.grad` and optax if there is one."""
    for sizes, batch in SHAPES:
        net, name = hp.init(KEY, sizes, "relu", "softmax"), "-".join(map(str, sizes))
        yield f"{name} at {batch}", training(net, batch), partial(baselines, net, batch)
    net = hp.init(KEY, SHAPES[0][0], "relu", "softmax")
    yield "64 of the first", training(net, 32, 64), partial(baselines, net, 32, 64)
    yield "The first, with a short last batch", training(net, 32, batch_size=33), None
    watched = {"validation": rows_for(DENSE, 100), "patience": 3, "dropout": 0.1}
    yield "Dropout and early stopping", training(DENSE, 32, **watched), None
    uneven = np.arange(STEPS * 32) < np.array([[900], [1280]])
    yield "Members with different rows", training(DENSE, 32, 2, weights=uneven), None
    yield "An embedding and a residual block", training(EMBEDDED, 128), None
    for optimizer in (hp.levenberg_marquardt, hp.natural_gradient):
        for members in (0, 4):
            name = f"`{optimizer.__name__}`" + (f", {members} members" if members else "")
            yield name, training(DENSE, 256, members, optimizer=optimizer()), None
    yield "The default table model", partial(tables.train, table(6000), "y"), None


def calls() -> Iterator[tuple[str, Program]]:
    def statistics(net: hp.Network, xs: Any, ys: Any) -> Any:
        each = hp.per_example(net, xs, ys, loss=LOSS)
        return each.norms(), each.variance(), each.clipped_sum(1.0), each.gram()

    functions = {
        "predict": lambda net, xs, ys: hp.predict(net, xs),
        "evaluate": partial(hp.evaluate, loss=LOSS),
        "loss_and_grad": partial(hp.loss_and_grad, loss=LOSS),
        "per_example": statistics,
        "ntk": lambda net, xs, ys: hp.ntk(net, xs),
        "gauss_newton_diagonal": partial(hp.gauss_newton_diagonal, loss=LOSS),
        "kfac": partial(hp.kfac, loss=LOSS),
        "apply": lambda net, xs, ys: jax.grad(lambda net: hp.apply(net, xs)[0, 0])(net),
    }
    batch = rows_for(EMBEDDED, 64)
    for name, function in functions.items():
        yield f"`{name}`", compiled(function, EMBEDDED, *batch)
    xs, ys = rows_for(DENSE, 64)
    yield "`input_jacobian`", compiled(hp.input_jacobian, DENSE, xs)
    alignment = partial(hp.alignment, loss=LOSS, rule=hp.sign_symmetry())
    yield "`alignment`", compiled(alignment, DENSE, xs, ys)

    check = partial(hp.check_gradients, EMBEDDED, *batch, loss=LOSS)
    yield "The checker's `jax.grad`", compiled_inside(check, gradients, "_compiled_survey")
    yield "The checker's differences", compiled_inside(check, differences, "_values_after")

    with warnings.catch_warnings(action="ignore"):  # one epoch makes a poor model
        model = tables.train(rows := table(2000), "y", epochs=1, effort="low").model
    answer, explain = partial(model.predict, rows), partial(model.reasons, rows)
    yield "A table model's answers", compiled_inside(answer, outputs, "_mean_outputs")
    yield "Its reasons", compiled_inside(explain, reasons, "_effects")
