"""Two classic demonstrations, written with the public API so that they read as tutorials."""
