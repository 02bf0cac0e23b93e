"""What an open backward pass gives: per-example statistics, curvature and other learning rules."""
