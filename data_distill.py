"""Make student data from gold data and a teacher's answers. The same as `uie-distill distill`."""

import sys

from uie_distill.cli import main

if __name__ == "__main__":
    main(["distill", *sys.argv[1:]])
