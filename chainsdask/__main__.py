"""`python -m chainsdask`."""

import sys

from chainsdask.cli import main

if __name__ == "__main__":
    sys.exit(main())
