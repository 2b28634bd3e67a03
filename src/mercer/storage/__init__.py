"""The model file: data only, and versioned. docs/model-file.md is its specification."""
