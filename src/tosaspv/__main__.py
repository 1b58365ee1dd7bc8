"""`python -m tosaspv` is the `tosaspv` command."""

import sys

from tosaspv.cli import main

if __name__ == "__main__":
    sys.exit(main())
