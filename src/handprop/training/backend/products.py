"""Restate a function's matrix products in the one form that XLA can inline on a CPU.

XLA hands a product to a library, at a microsecond or more a call. It writes its own vector code
only for a small A B with neither side transposed, and a dense layer needs X Wᵀ and Δᵀ X too. So the
traced step is replayed with the transposes made beforehand. The arithmetic stays the core's.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Literal
from jax.lax import optimization_barrier

# XLA's limits (CanEmitTiledLlvmIrGemm): no side above LONGEST, and rows or columns within NARROW.
LONGEST, NARROW = 128, 32


def inlined[T](function: Callable[..., T], *args: Any) -> T:
    """`function(*args)`, inside a jit."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
    return jax.tree.unflatten(jax.tree.structure(shapes), _replay(traced, jax.tree.leaves(args)))


def _replay(traced: Any, args: Sequence[Any]) -> list[Any]:
    jaxpr = traced.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*traced.consts, *args], strict=True))

    def read(atoms: Sequence[Any]) -> list[Any]:
        return [atom.val if isinstance(atom, Literal) else values[atom] for atom in atoms]

    for equation in jaxpr.eqns:
        primitive, params, inputs = equation.primitive, equation.params, read(equation.invars)
        if primitive.name == "jit":
            outputs = _replay(params["jaxpr"], inputs)
        elif primitive.name == "dot_general" and _is_matrix_product(equation):
            (left,), (right,) = params["dimension_numbers"][0]
            a, b = inputs
            product = _product(a if left == 1 else a.T, b if right == 0 else b.T, params)
            outputs = [optimization_barrier(product)]  # tiles joined in a later loop make it slow
        else:
            result = primitive.bind(*inputs, **primitive.get_bind_params(params))
            outputs = result if primitive.multiple_results else [result]
        values.update(zip(equation.outvars, outputs, strict=True))
    return read(jaxpr.outvars)


def _is_matrix_product(equation: Any) -> bool:
    (summed, _), (batched, _) = equation.params["dimension_numbers"]
    return (
        [atom.aval.ndim for atom in equation.invars] == [2, 2] and len(summed) == 1 and not batched
    )


def _product(a: Array, b: Array, params: dict[str, Any]) -> Array:
    """A B, in tiles within XLA's limits."""
    (rows, inner), columns = a.shape, b.shape[1]
    if rows > (most := LONGEST if columns <= NARROW else NARROW):
        return jnp.vstack([_product(a[:most], b, params), _product(a[most:], b, params)])
    if columns > LONGEST:
        return jnp.hstack([_product(a, part, params) for part in jnp.split(b, [LONGEST], 1)])
    if inner > LONGEST:
        first = _product(a[:, :LONGEST], b[:LONGEST], params)
        return first + _product(a[:, LONGEST:], b[LONGEST:], params)
    settings = {name: params[name] for name in ("precision", "preferred_element_type")}
    if columns > 1:  # XLA would write more code for each size of leftover
        b = jnp.pad(b, ((0, 0), (0, -columns % (8 if columns > 4 else 4))))
    # The barriers keep XLA from folding the transposes back in.
    return optimization_barrier(jnp.dot(*optimization_barrier((a, b)), **settings))[:, :columns]
