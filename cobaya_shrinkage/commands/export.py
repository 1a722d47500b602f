"""`cobaya-shrinkage export`: a run's estimate, for other codes."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path

from cobaya_shrinkage.commands.delivery import Delivery, Report
from cobaya_shrinkage.commands.outputs import claim
from cobaya_shrinkage.commands.shared.run import RunInput, open_run
from cobaya_shrinkage.likelihoods.chains import file_label


def export_run(
    run: RunInput, output: Path, matrix: str | None, force: bool, packages_path: str | None
) -> Report:
    """Do what `export` does, and return what was chosen too."""
    Delivery(output, matrix)  # A wrong name is refused before the run is started.
    likelihoods = open_run(run, packages_path).likelihoods
    paths = [output]
    if len(likelihoods) > 1:
        paths = [output.with_stem(f"{output.stem}.{file_label(str(like))}") for like in likelihoods]
    records = [like.record() for like in likelihoods]
    own = {} if isinstance(run, Mapping) else {"run": run}
    claim(paths, force, own, *(record.origin["options"] for record in records))
    report = Report(paths)
    for like, record, path in zip(likelihoods, records, paths, strict=True):
        report.notes.append(f"{like}:")
        report.warnings += [f"{like}: {line}" for line in like.warnings]
        Delivery(path, matrix).write(like.analysis, record, report)
    return report


def export(
    run: RunInput,
    output: str | os.PathLike[str],
    *,
    matrix: str | None = None,
    force: bool = False,
    packages_path: str | None = None,
) -> list[Path]:
    """Write the estimate of a run, with its record.

    Parameters
    ----------
    run : path or mapping
        The YAML that `cobaya-run` reads, or the same as a dictionary.
    output : path
        A `.npz` file, or a `.txt` file of commented text. A `.fits` or `.h5` file is the
        run's SACC, twopoint or lsstypes data again, with the covariance inside. With several
        likelihoods, each gets a file with its name before the ending.
    matrix : {None, "covariance", "precision"}
        Write that matrix alone, with every correction inside, as `.npy` or as text.
    force : bool
        Whether to overwrite a file that is there.
    packages_path : str, optional
        Cobaya's packages path, in place of the run's.

    Returns
    -------
    list of Path
        The files written.
    """
    report = export_run(run, Path(output), matrix, force, packages_path)
    for message in report.warnings:
        warnings.warn(message, stacklevel=2)
    return report.paths
