"""Per-example statistics and curvature at batch 256, against Opacus, BackPACK and vmap(grad).

Each call starts from the weights and the batch. Opacus runs ghost clipping, without its noise or
its update. Every peer's result is checked against handprop's.
"""

import warnings
from collections.abc import Callable
from typing import Any

import backpack
import baseline
import jax
import jax.numpy as jnp
import numpy as np
import torch
from backpack import extensions
from opacus.grad_sample import GradSampleModuleFastGradientClipping
from timing import Job, figure, print_head, print_row, race, shape_name, versus
from torch_peer import finished, model_of, tensor

import handprop as hp

BATCH, LIMIT, LOSS = 256, 1.0, "cross_entropy"
TOLERANCE = 1e-3 if jax.default_backend() == "cpu" else 5e-2  # TF32 keeps three digits
KEY = jax.random.key(0)


def ours(net: hp.Network, xs: Any, ys: Any) -> dict[str, Job]:
    """As a training loop would call them: inside its own jit."""

    def each(net: hp.Network, xs: Any, ys: Any) -> Any:
        return hp.per_example(net, xs, ys, loss=LOSS)

    functions = {
        "norms": lambda *batch: each(*batch).norms(),
        "variance": lambda *batch: each(*batch).variance(),
        "clipped sum": lambda *batch: each(*batch).clipped_sum(LIMIT),
        "Gram matrix": lambda *batch: each(*batch).gram(),
        "Gauss-Newton diagonal": lambda *batch: hp.gauss_newton_diagonal(*batch, loss=LOSS),
        "K-FAC, exact": lambda *batch: hp.kfac(*batch, loss=LOSS),
        "K-FAC, sampled": lambda *batch: hp.kfac(*batch, loss=LOSS, key=KEY),
    }
    return {name: jax.tree_util.Partial(jax.jit(f), net, xs, ys) for name, f in functions.items()}


def with_backpack(net: hp.Network, xs: Any, ys: Any) -> dict[str, Job]:
    model = backpack.extend(model_of(net))
    summed, mean = (
        backpack.extend(torch.nn.CrossEntropyLoss(reduction=r)) for r in ("sum", "mean")
    )

    def run(extension: Any, loss: Any, field: str) -> list[Any]:
        model.zero_grad()
        with backpack.backpack(extension):
            loss(model(xs), ys).backward()
        return [getattr(parameter, field) for parameter in model.parameters()]

    def factors(extension: Any, field: str) -> list[Any]:
        return [pair[::-1] for pair in run(extension, mean, field)[::2]]

    return {
        "norms": lambda: sum(run(extensions.BatchL2Grad(), summed, "batch_l2")).sqrt(),
        "variance": lambda: run(extensions.Variance(), summed, "variance"),
        "Gauss-Newton diagonal": lambda: run(extensions.DiagGGNExact(), mean, "diag_ggn_exact"),
        "K-FAC, exact": lambda: factors(extensions.KFLR(), "kflr"),
        "K-FAC, sampled": lambda: factors(extensions.KFAC(), "kfac"),
    }


def with_opacus(module: torch.nn.Module, xs: Any, ys: Any) -> dict[str, Job]:
    model = GradSampleModuleFastGradientClipping(
        module, loss_reduction="sum", max_grad_norm=LIMIT, use_ghost_clipping=True
    )

    def first_pass() -> torch.Tensor:
        model.zero_grad(set_to_none=True)
        losses = torch.nn.functional.cross_entropy(model(xs), ys, reduction="none")
        losses.sum().backward(retain_graph=True)
        return losses

    def norms() -> torch.Tensor:
        first_pass()
        return model.get_norm_sample()

    def clipped_sum() -> list[torch.Tensor]:
        losses, factors = first_pass(), model.get_clipping_coef()
        model.zero_grad(set_to_none=True)
        model.disable_hooks()
        (factors * losses).sum().backward()
        model.enable_hooks()
        return [parameter.grad for parameter in model.parameters()]

    return {"norms": norms, "clipped sum": clipped_sum}


def with_vmap(net: hp.Network, xs: Any, ys: Any) -> dict[str, Job]:
    each = jax.vmap(jax.grad(baseline.loss_function("relu", "softmax", LOSS)), (None, 0, 0))

    def clipped_sum(grads: list[jax.Array]) -> Any:
        norms = jnp.sqrt(sum(jnp.sum(g.reshape(BATCH, -1) ** 2, axis=1) for g in grads))
        return [jnp.tensordot(jnp.minimum(1, LIMIT / norms), g, 1) for g in grads]

    def job(statistic: Callable[[list[jax.Array]], Any]) -> Job:
        compiled = jax.jit(lambda *batch: statistic(jax.tree.leaves(each(*batch))))
        return lambda: compiled(baseline.params_of(net), xs, ys)

    return {
        "variance": job(lambda grads: [g.var(axis=0) for g in grads]),
        "clipped sum": job(clipped_sum),
        "Gram matrix": job(
            lambda grads: sum(g.reshape(BATCH, -1) @ g.reshape(BATCH, -1).T for g in grads)
        ),
    }


def expect_same(name: str, mine: Any, theirs: Any) -> None:
    if name.startswith("K-FAC"):  # BackPACK keeps the bias apart, and samples differently
        mine = [(f.inputs[:-1, :-1], f.deltas)[: 1 + ("exact" in name)] for f in mine]
        theirs = [pair[: 1 + ("exact" in name)] for pair in theirs]
    for a, b in zip(jax.tree.leaves(mine), jax.tree.leaves(theirs), strict=True):
        b = b.detach().cpu().numpy() if isinstance(b, torch.Tensor) else b
        np.testing.assert_allclose(a, b, atol=TOLERANCE * np.abs(b).max(), err_msg=name)


def compare(sizes: list[int]) -> None:
    net, random = hp.init(KEY, sizes, "relu", "softmax"), np.random.default_rng(0)
    xs, ys = (
        random.standard_normal((BATCH, sizes[0]), np.float32),
        random.integers(sizes[-1], size=BATCH),
    )
    in_jax, in_torch = (
        (net, jnp.asarray(xs), jnp.asarray(ys)),
        (net, tensor(xs), tensor(ys)),
    )
    peers = {
        "BackPACK": with_backpack(*in_torch),
        "Opacus": with_opacus(model_of(net), *in_torch[1:]),
        "vmap": with_vmap(*in_jax),
    }
    for name, job in ours(*in_jax).items():
        jobs = {"handprop": job} | {
            peer: found[name] for peer, found in peers.items() if name in found
        }
        times = race({who: lambda job=job: finished(job()) for who, job in jobs.items()}, 5, 0.1)
        mine = times["handprop"]
        for peer in peers.keys() & times.keys():
            expect_same(name, mine.result, times[peer].result)
        cells = (versus(times, peer, 1e3) for peer in peers)
        print_row(shape_name(sizes), name, figure(mine.seconds * 1e3), *cells)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_head("Network", "Quantity", "handprop, ms", "BackPACK", "Opacus", "`vmap(grad)`")
    compare([784, 256, 128, 10])
    compare([54, 256, 256, 7])
