"""Time every feature through YAML, Python and the command line, against its peer.

    python benchmarks/speed.py BOSS_FOLDER [--only steps runs estimators ...]

Every ratio comes from this one run. BLAS gets one thread, so that only `compare` uses two cores.
"""

import argparse
import importlib
import os
import tempfile
from pathlib import Path

PARTS = {
    "steps": "speed_cobaya",
    "runs": "speed_cobaya",
    "commands": "speed_cobaya",
    "estimators": "speed_python",
    "scaling": "speed_python",
    "statistics": "speed_statistics",
    "features": "speed_features",
    "readers": "speed_python",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(
            OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", COBAYA_SHRINKAGE_CACHE=scratch
        )
        for part in arguments.only:
            print(f"\n## {part}\n", flush=True)
            getattr(importlib.import_module(PARTS[part]), part)(
                arguments.folder.resolve(), Path(scratch)
            )
