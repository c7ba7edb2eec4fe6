"""Score a teacher, given --schema or --label_maps_path. The same as `uie-distill evaluate`."""

import sys

from uie_distill.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
