"""The scikit-learn estimators: each model as a problem, one-vs-one, and probabilities."""
