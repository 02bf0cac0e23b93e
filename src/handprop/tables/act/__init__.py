"""What it takes to act on an answer: a range around it, the reasons for it, and a threshold."""
