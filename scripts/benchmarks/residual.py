"""Per-example norms and the clipped sum on embedding networks with pre-norm residual blocks.

The batch is 256. Opacus runs both with ghost clipping and with its usual per-sample gradients,
without its noise or its update, and the faster counts. Every peer's result is checked.
"""

import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from opacus.grad_sample import GradSampleModule
from per_example import BATCH, KEY, LIMIT, expect_same, ours, with_opacus
from timing import Job, figure, print_head, print_row, race, versus
from torch import nn
from torch_peer import finished, tensor

import handprop as hp


def network(ids: int, length: int, width: int, hidden: int, blocks: int, classes: int) -> Any:
    block = hp.residual([hp.layer_norm(), hp.dense(hidden, "gelu"), hp.dense(length * width)])
    layers = [hp.embedding(ids, width), *[block] * blocks, hp.dense(classes, "softmax")]
    return hp.build(KEY, length, layers)


class Block(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


def in_torch(net: hp.Network) -> nn.Module:
    def module(layer: Any) -> nn.Module:
        if isinstance(layer, hp.Embedding):
            return nn.Embedding.from_pretrained(tensor(layer.weight), freeze=False)
        is_dense = isinstance(layer, hp.Dense)
        made = nn.Linear(*layer.sizes) if is_dense else nn.LayerNorm(layer.sizes[0])
        made.weight.data, made.bias.data = tensor(layer.weight), tensor(layer.bias)
        return made

    first, *middle, last = map(module, net.layers)
    triples = zip(middle[::3], middle[1::3], middle[2::3], strict=True)
    blocks = [Block(norm, up, nn.GELU("tanh"), down) for norm, up, down in triples]
    return nn.Sequential(first, nn.Flatten(), *blocks, last)


def with_sample_gradients(model: nn.Module, xs: Any, ys: Any) -> dict[str, Job]:
    model = GradSampleModule(model, loss_reduction="sum")

    def gradients_and_norms() -> tuple[list[torch.Tensor], torch.Tensor]:
        model.zero_grad(set_to_none=True)
        nn.functional.cross_entropy(model(xs), ys, reduction="sum").backward()
        grads = [parameter.grad_sample for parameter in model.parameters()]
        return grads, torch.stack([g.reshape(BATCH, -1).norm(dim=1) for g in grads]).norm(dim=0)

    def clipped_sum() -> list[torch.Tensor]:
        grads, norms = gradients_and_norms()
        return [torch.tensordot((LIMIT / norms).clamp(max=1), g, 1) for g in grads]

    return {"norms": lambda: gradients_and_norms()[1], "clipped sum": clipped_sum}


def with_vmap(net: hp.Network, xs: Any, ys: Any) -> dict[str, Job]:
    def loss(params: list[Any], ids: jax.Array, y: jax.Array) -> jax.Array:
        table, *middle, weight, bias = params
        h = table[ids].ravel()
        for i in range(0, len(middle), 6):
            gain, shift, up, up_bias, down, down_bias = middle[i : i + 6]
            normal = gain * jax.nn.standardize(h, epsilon=1e-5) + shift
            h = h + down @ jax.nn.gelu(up @ normal + up_bias) + down_bias
        return -jax.nn.log_softmax(weight @ h + bias)[y]

    def gradients_and_norms(*batch: Any) -> tuple[list[jax.Array], jax.Array]:
        grads = jax.vmap(jax.grad(loss), (None, 0, 0))(*batch)
        return grads, jnp.sqrt(sum(jnp.sum(g.reshape(BATCH, -1) ** 2, axis=1) for g in grads))

    def clipped_sum(*batch: Any) -> list[jax.Array]:
        grads, norms = gradients_and_norms(*batch)
        return [jnp.tensordot(jnp.minimum(1, LIMIT / norms), g, 1) for g in grads]

    functions = {"norms": lambda *batch: gradients_and_norms(*batch)[1], "clipped sum": clipped_sum}
    batch = jax.tree.leaves(net), xs, ys
    return {name: jax.tree_util.Partial(jax.jit(f), *batch) for name, f in functions.items()}


def compare(ids: int, length: int, width: int, hidden: int, blocks: int, classes: int) -> None:
    net, random = network(ids, length, width, hidden, blocks, classes), np.random.default_rng(0)
    xs, ys = random.integers(ids, size=(BATCH, length)), random.integers(classes, size=BATCH)
    in_jax, rows = (net, jnp.asarray(xs), jnp.asarray(ys)), (tensor(xs), tensor(ys))
    contenders = {
        "handprop": ours(*in_jax),
        "ghost": with_opacus(in_torch(net), *rows),
        "per sample": with_sample_gradients(in_torch(net), *rows),
        "vmap": with_vmap(*in_jax),
    }
    for name in ("norms", "clipped sum"):
        jobs = {who: lambda job=found[name]: finished(job()) for who, found in contenders.items()}
        times = race(jobs, 5, 0.1)
        for timing in times.values():
            expect_same(name, times["handprop"].result, timing.result)
        opacus = min(("ghost", "per sample"), key=lambda who: times[who].seconds)
        shape = f"{length} of {ids:,} ids × {width}, blocks {blocks} × {hidden}"
        cells = versus(times, opacus, 1e3), versus(times, "vmap", 1e3)
        print_row(shape, name, figure(times["handprop"].seconds * 1e3), *cells)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_head("Network", "Quantity", "handprop, ms", "Opacus", "`vmap(grad)`")
    compare(ids=97, length=2, width=32, hidden=256, blocks=1, classes=97)
    compare(ids=1000, length=8, width=16, hidden=512, blocks=2, classes=10)
    compare(ids=10_000, length=16, width=16, hidden=512, blocks=3, classes=10)
