"""`python -m ace_py` is the `ace` command."""

from ace_py.cli import main

if __name__ == "__main__":
    main(prog_name="ace")
