"""The `cobaya-shrinkage` command."""

import argparse
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from itertools import chain, count
from pathlib import Path
from typing import Any

import cobaya_shrinkage
from cobaya_shrinkage.support.memory import out_of_memory


def _compare(options: argparse.Namespace) -> str:
    result = cobaya_shrinkage.compare(**vars(options))
    return f"{result}\n\nWrote {options.output / 'report.html'} and summary.csv."


def _fit(options: argparse.Namespace) -> str:
    if options.plot is None:
        tags = chain([""], (f".{number}" for number in count(2)))
        names = (Path(f"{options.run.stem}.fit{tag}.png") for tag in tags)
        options.plot = next(name for name in names if options.force or not name.exists())
    return f"{cobaya_shrinkage.fit(**vars(options))}\n\nWrote {options.plot}."


def _values(flag: str, pairs: Sequence[str] | None) -> dict[str, float]:
    values = {}
    for pair in pairs or ():
        name, _, value = pair.partition("=")
        try:
            values[name] = float(value)
        except ValueError:
            raise ValueError(f"{flag} takes NAME=VALUE, such as f=0.72, not {pair!r}.") from None
    return values


def _check(options: argparse.Namespace) -> str:
    options.truth = _values("--truth", options.truth) or None
    result = cobaya_shrinkage.check(**vars(options))
    return f"{result}\n\nWrote {options.output / 'report.html'}, methods.tex and check.json."


def _validate(options: argparse.Namespace) -> str:
    from cobaya_shrinkage.commands.check.validating import validate_files
    from cobaya_shrinkage.commands.flags import options_of

    result = validate_files(**options_of(vars(options)))
    return f"{result}\n\nWrote {options.output / 'report.html'}, methods.tex and check.json."


def _export(options: argparse.Namespace) -> str:
    from cobaya_shrinkage.commands.export import export_run

    return str(export_run(**vars(options)))


def _estimate(options: argparse.Namespace) -> str:
    from cobaya_shrinkage.commands.estimate import estimate_files
    from cobaya_shrinkage.commands.flags import options_of

    return str(estimate_files(**options_of(vars(options))))


def _forecast(options: argparse.Namespace) -> str:
    from cobaya_shrinkage.commands.flags import options_of
    from cobaya_shrinkage.commands.forecast import forecast_files

    return forecast_files(**options_of(vars(options)) | {"at": _values("--at", options.at)})


_COMMANDS = {
    "estimate": (_estimate, "Turn mocks into a covariance for any code, with no YAML."),
    "compare": (_compare, "Find which estimator suits these mocks."),
    "check": (_check, "Test the error bars, the model and the mocks, for a referee."),
    "validate": (_validate, "Test any covariance against mocks, with no YAML."),
    "fit": (_fit, "Find the best fit and its goodness of fit, and plot it."),
    "export": (_export, "Write the estimate with its record, for use in other codes."),
    "forecast": (_forecast, "Forecast errors from a suite of simulations, with their range."),
}


def _add(
    command: argparse.ArgumentParser, flags: str, metavar: str, meaning: str, **how: Any
) -> None:
    command.add_argument(*flags.split(), metavar=metavar, help=meaning, **how)


def _parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    description = "Estimate a covariance from few mocks, or study that of a Cobaya run."
    parser = argparse.ArgumentParser(prog="cobaya-shrinkage", description=description)
    parser.add_argument("--version", action="version", version=cobaya_shrinkage.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (function, description) in _COMMANDS.items():
        command = commands.add_parser(name, help=description, description=description)
        command.set_defaults(function=function)
    estimate, compare, check, validate, fit, export, forecast = commands.choices.values()
    for command in (estimate, compare, check, validate, fit, export):
        command.add_argument("-f", "--force", action="store_true", help="overwrite earlier output")
    for command in (compare, check, fit, export):
        _add(command, "run", "RUN.yaml", "the run's input file", type=Path)
        _add(command, "-p --packages-path", "DIR", "Cobaya's packages path")
    for command in (compare, check, validate, fit):
        _add(command, "-j --jobs", "N", "processes (default: one a core)", type=int)
    for command in (compare, check, validate):
        meaning = "the folder for report.html and the files that go with it"
        _add(command, "-o --output", "DIR", meaning, type=Path, required=True)
    for command in (estimate, export):
        meaning = (
            "the estimate with its record (.npz, or text); or the SACC or lsstypes data again, "
            "with the covariance inside (.fits, .h5)"
        )
        _add(command, "-o --output", "FILE", meaning, type=Path, required=True)
        meaning = "write that matrix alone, with every correction inside (.npy, or text)"
        command.add_argument("--matrix", choices=("covariance", "precision"), help=meaning)

    meaning = "sizes of the sets, drawn from all mocks (default: judge by the run's own mocks)"
    _add(compare, "--n-mocks", "N", meaning, type=int, nargs="+")
    _add(compare, "--estimators", "NAME", "the estimators to compare (default: all)", nargs="+")
    meaning = "the most sets of each size (default: 100)"
    _add(compare, "--max-sets", "N", meaning, type=int, default=100)
    meaning = "the parameters' true values in the mocks"
    _add(check, "--truth", "NAME=VALUE", meaning, nargs="+", action="extend")
    meaning = "the plot: .png, .pdf or .svg (default: RUN.fit.png, numbered if that exists)"
    _add(fit, "-o --plot", "FILE", meaning, type=Path)
    _add(estimate, "--plot", "FILE", "a figure of the errors and correlations", type=Path)
    meaning = "the matrix to test (default: the one in --data, or else the estimate)"
    _add(validate, "--covariance", "FILE", meaning)
    _add(validate, "--names", "NAME", "the names of the directions' parameters", nargs="+")
    for command, flag in ((estimate, "mocks"), (validate, "mocks"), (forecast, "--mocks")):
        _add(command, flag, "MOCKS", "files, folders, globs or archives", nargs="+")
    for command in (estimate, validate):
        meaning = "the model's derivatives, one parameter a row (.npy, or text)"
        _add(command, "--directions", "FILE", meaning)
    _add(forecast, "simulations", "SIMULATIONS", "an array file, or a table of files")
    _add(forecast, "--at", "NAME=VALUE", "where (default: the centre)", nargs="+", action="extend")
    for name in {"estimate", "validate", "forecast"} & {*arguments}:
        # The options' table needs NumPy, which would slow other --help.
        from cobaya_shrinkage.commands.flags import add_flags

        add_flags(commands.choices[name])
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    options = _parser(arguments).parse_args(arguments)
    function = vars(options).pop("function")
    try:
        report = function(options)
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
