"""`python -m rgbdet`."""

import sys

from rgbdet.cli.main import program

sys.exit(program())
