"""`python -m o2o` is the `o2o` command."""

from o2o.cli import main

if __name__ == "__main__":
    main()
