"""`python -m rgbdet`."""

import sys

from rgbdet.cli.main import main

sys.exit(main())
