"""The figures of docs/performance.md. Each peer is measured in the same run.

Name parts to run those alone. `commands.py` times each command.
"""

import os
import sys
import tempfile
from pathlib import Path

from data import encodings, indexing, scoring, verdict
from estimation import estimation
from inference import prediction
from training import roi_align, training

if __name__ == "__main__":
    for part in (
        prediction,
        training,
        estimation,
        roi_align,
        encodings,
        scoring,
        verdict,
        indexing,
    ):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                os.environ["RGBDET_CACHE"] = f"{scratch}/cache"
                part(Path(scratch))
