"""Optimizers, the compiled loop and the functions that drive it."""
