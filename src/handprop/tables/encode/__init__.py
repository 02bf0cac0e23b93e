"""From columns to network inputs, and from network outputs to answers."""
