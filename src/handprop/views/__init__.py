"""How results are shown. Views compute nothing of their own."""
