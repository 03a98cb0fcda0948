"""python -m harness.export RUN_DIR"""

import sys

from harness.cli.export import main

if __name__ == "__main__":
    sys.exit(main())
