"""`python -m fusekit` is the driver."""

import sys

from .driver._host import main

sys.exit(main())
