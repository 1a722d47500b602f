"""The `cobaya-shrinkage` command."""

import argparse
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from itertools import chain, count
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from cobaya_shrinkage._version import __version__
from cobaya_shrinkage.support.memory import out_of_memory

_COMMANDS = {
    "estimate": "Turn mocks into a covariance for any code, with no YAML.",
    "compare": "Find which estimator suits these mocks.",
    "check": "Test the error bars, the model and the mocks, for a referee.",
    "validate": "Test any covariance against mocks, with no YAML.",
    "fit": "Find the best fit and its goodness of fit, and plot it.",
    "export": "Write the estimate with its record, for use in other codes.",
    "forecast": "Forecast errors from a suite of simulations, with their range.",
}
# A command is the package's function of its name, but for these. Each is imported only if it runs.
_FUNCTIONS = {
    "estimate": ".commands.estimate:estimate_files",
    "validate": ".commands.check.validating:validate_files",
    "export": ".commands.export:export_run",
    "forecast": ".commands.forecast:forecast_files",
}
# These read no YAML, and take its options as flags. Their table needs NumPy, so it is loaded late.
_WITH_FLAGS = {"estimate", "validate", "forecast"}


def _parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    description = "Estimate a covariance from few mocks, or study that of a Cobaya run."
    parser = argparse.ArgumentParser(prog="cobaya-shrinkage", description=description)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, description in _COMMANDS.items():
        commands.add_parser(name, help=description, description=description).set_defaults(name=name)

    def add(names: str, usage: str, meaning: str, **how: Any) -> None:
        """Give the named commands an argument, whose `usage` ends in any placeholder."""
        flags = usage.split()
        how |= {"metavar": flags.pop()} if flags[-1][0].isupper() else {}
        for name in names.split():
            commands.choices[name].add_argument(*flags, help=meaning, **how)

    runs, reports = "compare check fit export", "compare check validate"
    add(f"{runs} estimate validate", "-f --force", "overwrite earlier output", action="store_true")
    add(runs, "run RUN.yaml", "the run's input file", type=Path)
    add(runs, "-p --packages-path DIR", "Cobaya's packages path")
    add(f"{reports} fit", "-j --jobs N", "processes (default: one a core)", type=int)
    meaning = "the folder for report.html and the files that go with it"
    add(reports, "-o --output DIR", meaning, type=Path, required=True)
    meaning = (
        "the estimate with its record (.npz, or text); or the SACC, twopoint or lsstypes data "
        "again, with the covariance inside (.fits, .h5)"
    )
    add("estimate export", "-o --output FILE", meaning, type=Path, required=True)
    meaning = "write that matrix alone, with every correction inside (.npy, or text)"
    add("estimate export", "--matrix", meaning, choices=("covariance", "precision"))

    meaning = "sizes of the sets, drawn from all mocks (default: judge by the run's own mocks)"
    add("compare", "--n-mocks N", meaning, type=int, nargs="+")
    add("compare", "--estimators NAME", "the estimators to compare (default: all)", nargs="+")
    meaning = "the most sets of each size (default: 100)"
    add("compare", "--max-sets N", meaning, type=int, default=100)
    meaning = "the parameters' true values in the mocks"
    add("check", "--truth NAME=VALUE", meaning, nargs="+", action="extend")
    meaning = "the plot: .png, .pdf or .svg (default: RUN.fit.png, numbered if that exists)"
    add("fit", "-o --plot FILE", meaning, type=Path)
    add("estimate", "--plot FILE", "a figure of the errors and correlations", type=Path)
    meaning = "the matrix to test (default: the one in --data, or else the estimate)"
    add("validate", "--covariance FILE", meaning)
    add("validate", "--names NAME", "the names of the directions' parameters", nargs="+")
    add("estimate validate", "mocks MOCKS", "files, folders, globs or archives", nargs="+")
    meaning = "the model's derivatives, one parameter a row (.npy, or text)"
    add("estimate validate", "--directions FILE", meaning)
    add("forecast", "--mocks MOCKS", "files, folders, globs or archives", nargs="+")
    add("forecast", "simulations SIMULATIONS", "an array file, or a table of files")
    add("forecast", "--at NAME=VALUE", "where (default: the centre)", nargs="+", action="extend")
    for name in _WITH_FLAGS & {*arguments}:
        from cobaya_shrinkage.commands.flags import add_flags

        add_flags(commands.choices[name])
    return parser


def _pair(flag: str, word: str) -> tuple[str, float]:
    name, _, value = word.partition("=")
    try:
        return name, float(value)
    except ValueError:
        raise ValueError(f"--{flag} takes NAME=VALUE, such as f=0.72, not {word!r}.") from None


def _free_plot(run: Path, force: bool) -> Path:
    """Return the first of RUN.fit.png, RUN.fit.2.png and so on that may be written."""
    tags = chain([""], (f".{number}" for number in count(2)))
    names = (Path(f"{run.stem}.fit{tag}.png") for tag in tags)
    return next(name for name in names if force or not name.exists())


def _run(name: str, **options: Any) -> str:
    """Run a command, and return what to print."""
    if name in _WITH_FLAGS:
        from cobaya_shrinkage.commands.flags import options_of

        options = options_of(options)
    for flag in options.keys() & {"truth", "at"}:
        options[flag] = dict(_pair(flag, word) for word in options[flag] or ())
    closing = ""
    if name == "fit":
        options["plot"] = options["plot"] or _free_plot(options["run"], options["force"])
        closing = f"\n\nWrote {options['plot']}."
    elif name in ("compare", "check", "validate"):
        closing = f"\n\nWrote {options['output'] / 'report.html'}, and the files beside it."
    function = resolve_name("cobaya_shrinkage" + _FUNCTIONS.get(name, f":{name}"))
    return f"{function(**options)}{closing}"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    options = _parser(arguments).parse_args(arguments)
    try:
        report = _run(**vars(options))
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        # Cobaya is loaded only by the commands that need it, and only they run under MPI.
        mpi = sys.modules.get("cobaya.mpi")
        if mpi and isinstance(error, mpi.OtherProcessError):
            return 1
        if not isinstance(error, ValueError | OSError | MemoryError | BrokenExecutor):
            raise
        message = str(error) if isinstance(error, ValueError | OSError) else out_of_memory(error)
        print("cobaya-shrinkage: error:", *message.split(), file=sys.stderr)
        return 1
    if "cobaya.mpi" not in sys.modules or sys.modules["cobaya.mpi"].is_main_process():
        print(report)
    return 0
