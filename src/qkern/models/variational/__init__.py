"""The variational classifier of Havlíček et al."""
