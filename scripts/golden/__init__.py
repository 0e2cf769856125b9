"""The inputs of the cases in golden_graphs."""
