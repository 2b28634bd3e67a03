"""Models of whole tables: which columns to use, how to encode them, and how well the model does."""
