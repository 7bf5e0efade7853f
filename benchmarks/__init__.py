"""qkern beside its peers. `make bench` runs every suite and prints the table."""
