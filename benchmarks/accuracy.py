"""Measure the loss and the coverage of `empirical_bayes`, and print docs/accuracy.md's tables.

python benchmarks/accuracy.py DATA [--only statistics boss ...] [--sets N]

DATA holds the folders boss/, mock_sets/, suites/ and surveys/ that data/README.md describes.
"""

import argparse
import importlib
import sys
from pathlib import Path

from threadpoolctl import threadpool_limits

sys.path.append(str(Path(__file__).parents[1] / "tests"))

TABLES = {
    **dict.fromkeys(("statistics", "angular", "wrong"), "accuracy_statistics"),
    **dict.fromkeys(("derivatives", "lensing", "many", "white"), "accuracy_directions"),
    **dict.fromkeys(("boss", "boss_cuts"), "accuracy_boss"),
    **dict.fromkeys(("approximate", "n_body"), "accuracy_approximate"),
    **dict.fromkeys(("misfits", "twins", "surveys"), "accuracy_synthetic"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds the real data")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--sets", type=int, default=20, help="the sets of mocks behind a loss")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for name in arguments.only:
            print(f"\n## {name}")
            getattr(importlib.import_module(TABLES[name]), name)(arguments.data, arguments.sets)


if __name__ == "__main__":
    main()
