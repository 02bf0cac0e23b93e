"""PyTorch at its best: fused optimizers, data on the device and, on a GPU, CUDA graphs."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch
from torch.nn import functional

import handprop as hp

DEVICE = "cpu" if jax.default_backend() == "cpu" else "cuda"
MODES = ["one thread", "eager"] if DEVICE == "cpu" else ["eager", "compiled", "CUDA graph"]
THREADS = torch.get_num_threads()
if DEVICE == "cuda":
    if not torch.cuda.is_available():
        raise SystemExit("JAX has a GPU and PyTorch has none: install a CUDA build of torch")
    torch.set_float32_matmul_precision("high")  # TF32, which is JAX's default there
torch.set_flush_denormal(True)  # as XLA does


def tensor(array: Any) -> torch.Tensor:
    return torch.tensor(np.asarray(array), device=DEVICE)


def finished(result: Any) -> Any:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return result


def model_of(net: hp.Network) -> torch.nn.Module:
    """A network of ReLU layers, up to its last z."""
    modules = []
    for layer in net.layers:
        linear = torch.nn.Linear(*layer.weight.shape[::-1])
        linear.weight.data, linear.bias.data = tensor(layer.weight), tensor(layer.bias)
        modules += [linear, torch.nn.ReLU()]
    return torch.nn.Sequential(*modules[:-1])


def adam_trainer(net: hp.Network, xs: Any, ys: Any, rate: float, mode: str) -> Callable[..., Any]:
    model, xs, ys = model_of(net), tensor(xs), tensor(ys)
    optimizer = torch.optim.Adam(model.parameters(), rate, fused=True, capturable=DEVICE == "cuda")

    def loss(rows: torch.Tensor) -> torch.Tensor:
        return functional.cross_entropy(model(xs.index_select(0, rows)), ys.index_select(0, rows))

    return _trainer(loss, optimizer, mode)


def ensemble_trainer(
    nets: hp.Network, xs: Any, ys: Any, loss: str, rate: float, momentum: float, mode: str
) -> Callable[..., Any]:
    """Each member takes one row a step, through one batched product per layer."""
    layers = [
        (tensor(x.weight).requires_grad_(), tensor(x.bias).requires_grad_()) for x in nets.layers
    ]
    hidden, xs, ys = getattr(torch, nets.layers[0].activation.name), tensor(xs), tensor(ys)
    optimizer = torch.optim.SGD([p for pair in layers for p in pair], rate, momentum, fused=True)

    def total(rows: torch.Tensor) -> torch.Tensor:
        a = xs.index_select(0, rows)
        for weight, bias in layers:
            z = torch.baddbmm(bias[..., None], weight, a[..., None])[..., 0]
            a = hidden(z)
        if loss == "binary_cross_entropy":
            return functional.binary_cross_entropy_with_logits(z, ys[rows], reduction="sum")
        return functional.mse_loss(z.softmax(1), ys[rows], reduction="sum") / 2

    return _trainer(total, optimizer, mode)


def _trainer(loss: Callable[..., Any], optimizer: Any, mode: str) -> Callable[..., Any]:
    """A function from the rows' order, [epochs, steps, rows], to each epoch's mean loss."""
    parameters = optimizer.param_groups[0]["params"]
    start = [parameter.detach().clone() for parameter in parameters]
    torch.compiler.reset()  # after eight shapes it would quietly stop compiling
    loss = torch.compile(loss, mode="reduce-overhead") if mode == "compiled" else loss
    total, graph, slot = torch.zeros((), device=DEVICE), None, None

    def step(rows: torch.Tensor) -> None:
        optimizer.zero_grad()
        value = loss(rows)
        value.backward()
        optimizer.step()
        total.add_(value.detach())

    def train(orders: np.ndarray) -> np.ndarray:
        nonlocal graph, slot
        torch.set_num_threads(1 if mode == "one thread" else THREADS)
        on_device, history = tensor(orders).long(), []
        if mode == "CUDA graph" and graph is None:
            slot = on_device[0, 0].clone()
            graph = _captured(lambda: step(slot))
        for parameter, first in zip(parameters, start, strict=True):  # every run starts afresh
            parameter.data.copy_(first)
            for memory in optimizer.state[parameter].values():
                memory.zero_()
        for order in on_device:
            total.zero_()
            for rows in order:
                if graph is None:
                    step(rows)
                else:
                    slot.copy_(rows)
                    graph.replay()
            history.append(total / len(order))
        return torch.stack(history).cpu().numpy()

    return train


def _captured(step: Callable[[], None]) -> Any:
    side = torch.cuda.Stream()  # PyTorch asks for a few steps on another stream first
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph
