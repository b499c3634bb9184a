"""`python -m harness`, which is also how `torchrun -m harness` starts it."""

import sys

from harness.cli import main

sys.exit(main())
