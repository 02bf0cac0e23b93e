"""The kinds of layer. Each has its backward pass beside its forward pass."""
