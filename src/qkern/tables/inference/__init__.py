"""From a `Table` to the numbers and the target that a model takes."""
