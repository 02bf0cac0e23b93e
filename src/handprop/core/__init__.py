"""The textbook: networks, activations, losses and the two passes, in pure jax.numpy."""
