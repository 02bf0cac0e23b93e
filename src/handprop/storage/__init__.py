"""The model file: its container, the networks and states inside it, and checkpoints."""
