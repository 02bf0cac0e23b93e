"""Where users' input enters. It is checked here, once, so that `core` holds only mathematics."""
