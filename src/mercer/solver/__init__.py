"""The one quadratic problem behind every model, and the methods that solve it."""
