"""What each column and row is for, and which rows are held out."""
