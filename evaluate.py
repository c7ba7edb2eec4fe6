"""Score a student. The same as `uie-distill evaluate`."""

import sys

from uie_distill.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
