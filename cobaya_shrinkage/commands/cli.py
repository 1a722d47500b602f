"""The `cobaya-shrinkage` command."""

import argparse
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from itertools import chain, count
from pathlib import Path

import cobaya_shrinkage
from cobaya_shrinkage.support.memory import out_of_memory


def _compare(options: argparse.Namespace) -> str:
    result = cobaya_shrinkage.compare(**vars(options))
    verdicts = [
        f"{part.name}: {part.verdict.sentences}\n\n{part.verdict.yaml}\n"
        for part in result.sections
    ]
    notes = [f"Note: {note}" for note in result.notes]
    return "\n".join(
        [*verdicts, *notes, f"Wrote {options.output / 'report.html'} and summary.csv."]
    )


def _fit(options: argparse.Namespace) -> str:
    if options.plot is None:
        tags = chain([""], (f".{number}" for number in count(2)))
        names = (Path(f"{options.run.stem}.fit{tag}.png") for tag in tags)
        options.plot = next(name for name in names if options.force or not name.exists())
    return f"{cobaya_shrinkage.fit(**vars(options))}\n\nWrote {options.plot}."


def _check(options: argparse.Namespace) -> str:
    truth = {}
    for pair in options.truth or ():
        name, _, value = pair.partition("=")
        try:
            truth[name] = float(value)
        except ValueError:
            raise ValueError(f"--truth takes NAME=VALUE, such as f=0.72, not {pair!r}.") from None
    options.truth = truth or None
    result = cobaya_shrinkage.check(**vars(options))
    return f"{result}\n\nWrote {options.output / 'report.html'}, methods.tex and check.json."


def _export(options: argparse.Namespace) -> str:
    from cobaya_shrinkage.commands.export import export_run

    return str(export_run(**vars(options)))


def _estimate(options: argparse.Namespace) -> str:
    from cobaya_shrinkage.commands.estimate import estimate_files
    from cobaya_shrinkage.commands.flags import options_of

    return str(estimate_files(**options_of(vars(options))))


def _add_delivery(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="FILE",
        help="the estimate with its record (.npz, or text); or the SACC or lsstypes data again, "
        "with the covariance inside (.fits, .h5)",
    )
    command.add_argument(
        "--matrix",
        choices=("covariance", "precision"),
        help="write that matrix alone, with every correction inside (.npy, or text)",
    )


def _add_estimate(command: argparse.ArgumentParser, chosen: bool) -> None:
    command.add_argument(
        "mocks", nargs="+", metavar="MOCKS", help="files, folders, globs or archives"
    )
    _add_delivery(command)
    command.add_argument(
        "--directions",
        metavar="FILE",
        help="the model's derivatives, one parameter a row (.npy, or text)",
    )
    if chosen:  # The options' table needs NumPy, which would slow every other --help.
        from cobaya_shrinkage.commands.flags import add_flags

        add_flags(command)


def _parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cobaya-shrinkage",
        description="Estimate a covariance from few mocks, or study that of a Cobaya run.",
    )
    parser.add_argument("--version", action="version", version=cobaya_shrinkage.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    jobs = {
        "estimate": (_estimate, "Turn mocks into a covariance for any code, with no YAML."),
        "compare": (_compare, "Find which estimator suits these mocks."),
        "check": (_check, "Test the error bars, the model and the mocks, for a referee."),
        "fit": (_fit, "Find the best fit and its goodness of fit, and plot it."),
        "export": (_export, "Write the estimate with its record, for use in other codes."),
    }
    for name, (function, description) in jobs.items():
        command = commands.add_parser(name, help=description, description=description)
        command.set_defaults(function=function)
        command.add_argument("-f", "--force", action="store_true", help="overwrite earlier output")
    estimate, compare, check, fit, export = (commands.choices[name] for name in jobs)
    for command in (compare, check, fit, export):
        command.add_argument("run", type=Path, metavar="RUN.yaml", help="the run's input file")
        command.add_argument("-p", "--packages-path", metavar="DIR", help="Cobaya's packages path")
    _add_estimate(estimate, "estimate" in arguments)
    _add_delivery(export)
    for command, files in ((compare, "summary.csv"), (check, "methods.tex and check.json")):
        command.add_argument(
            "-o",
            "--output",
            type=Path,
            required=True,
            metavar="DIR",
            help=f"the folder for report.html, with {files}",
        )
    check.add_argument(
        "--truth",
        nargs="+",
        action="extend",
        metavar="NAME=VALUE",
        help="the parameters' true values in the mocks",
    )
    compare.add_argument(
        "--n-mocks",
        type=int,
        nargs="+",
        metavar="N",
        help="sizes of the sets, drawn from all mocks (default: judge by the run's own mocks)",
    )
    compare.add_argument(
        "--estimators", nargs="+", metavar="NAME", help="the estimators to compare (default: all)"
    )
    compare.add_argument(
        "--max-sets",
        type=int,
        default=100,
        metavar="N",
        help="the most sets of each size (default: 100)",
    )
    fit.add_argument(
        "-o",
        "--plot",
        type=Path,
        metavar="FILE",
        help="the plot: .png, .pdf or .svg (default: RUN.fit.png, numbered if that exists)",
    )
    for command in (compare, check, fit):
        command.add_argument(
            "-j", "--jobs", type=int, metavar="N", help="processes (default: one a core)"
        )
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
