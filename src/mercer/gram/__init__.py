"""Kernel values in bulk, with tiling and a cache."""
