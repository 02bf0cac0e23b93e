"""What the cells of a column mean: numbers, durations, dates or labels."""
