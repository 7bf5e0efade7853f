"""`python -m qkern` is the `qkern` command."""

from qkern.cli import main

if __name__ == "__main__":
    main()
