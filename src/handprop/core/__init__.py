"""The textbook. Read backprop.py first, and layers/dense.py beside it."""
