"""Linear systems with a positive definite matrix, for the second-order optimizers."""

import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jax.scipy.linalg import cho_solve

# One member of an ensemble at a time: a batch of these deadlocks on a mesh of CPU devices.
cholesky = sequential_vmap(jnp.linalg.cholesky)
solve = sequential_vmap(lambda factor, right: cho_solve((factor, True), right))
