"""python -m harness.report RUN_DIR"""

import sys

from harness.cli.report import main

if __name__ == "__main__":
    sys.exit(main())
