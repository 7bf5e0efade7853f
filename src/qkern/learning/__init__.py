"""Training data, folds, the choice among candidates, and optimisers."""
