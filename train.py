"""Train a student. The same as `uie-distill train`."""

import sys

from uie_distill.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
