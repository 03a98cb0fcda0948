"""python -m harness.recommend RUN_DIR"""

import sys

from harness.cli.recommend import main

if __name__ == "__main__":
    sys.exit(main())
