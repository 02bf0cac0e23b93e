"""How good a model is, on rows that it has not learnt."""
