"""Reading the files that options name, and keeping their hashes and the notes for the log."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.formats import registry
from cobaya_shrinkage.formats.contents import Contents, Said, Vectors, numbers, rises
from cobaya_shrinkage.formats.disk import find, find_one, reading
from cobaya_shrinkage.formats.matrices import list_in, matrix_in
from cobaya_shrinkage.formats.names import SPECTRUM
from cobaya_shrinkage.formats.vectors import measurement_in
from cobaya_shrinkage.measurement.options import OPTIONS, AnyFiles, Files, Sources, is_spectrum
from cobaya_shrinkage.measurement.sets import content_hash, mocks_of, read_set
from cobaya_shrinkage.statistics import STATISTICS, Bins
from cobaya_shrinkage.support import cache
from cobaya_shrinkage.support.arrays import Array

# The options that are sets of vectors, and where a `Measurement` has their numbers.
SETS = {"mocks": "mock_ids", "approximate_mocks": "approximate_ids", "models": "model_ids"}


@contextmanager
def about(option: str, file: object = None) -> Iterator[None]:
    """Put an option's name in front of any error, and a file's if it is given."""
    try:
        with reading(file) if file else nullcontext():
            yield
    except ValueError as error:
        raise ValueError(f"`{option}`: {error}") from error.__cause__


def parts_of(value: Any) -> dict[str, Any]:
    """Return an option for each part of a joint vector; under the empty name if there is one."""
    return dict(value) if isinstance(value, Mapping) else {} if value is None else {"": value}


def of_part(mapping: Mapping[str, Any], part: str) -> Any:
    """Return what a mapping has for one part of a joint vector, in any letter case, or None."""
    return next((value for name, value in mapping.items() if name.lower() == part.lower()), None)


def _name(source: Sources) -> str:
    """Name some files, or an array, for a message."""
    if isinstance(source, tuple):
        return source[0] + (f" and {len(source) - 1} more" if source[1:] else "")
    return source if isinstance(source, str) else "the array"


def _is_by_part(option: str, value: Any) -> bool:
    """Tell a mapping from the parts of a vector from one of `columns` to a file's own."""
    return isinstance(value, Mapping) and (
        option != "columns" or not all(isinstance(item, str | int) for item in value.values())
    )


class Inputs:
    """What the files of one measurement hold, before anything is matched or cut.

    Attributes
    ----------
    main, name : str
        The option whose files give the vector its bins, and those files, for messages.
    data : dict
        For each part of the vector, or under the empty name.
    sets : dict
        The same, under each of `SETS`.
    matrices : dict
        Under ``covariance``, ``window`` and ``target``, where there is one.
    file, carried : (Path, str) or None, and mapping
        The data's one file with its kind, and its parts. None stands for a matrix not yet read.
    hashes : dict
        For each option that has been read, a hash of its files' content.
    notes, warnings : list of str
    """

    def __init__(self, files: Files) -> None:
        self.files, self.is_spectrum = files, is_spectrum(files)
        self.for_model = not isinstance(files, AnyFiles)
        statistic = SPECTRUM if self.is_spectrum else getattr(files, "statistic", None)
        self._said: dict[str, Any] = {"columns": files.columns, "statistic": statistic}
        self.folder = None if files.path is None else Path(files.path).expanduser()
        if self.folder is not None and not self.folder.is_dir():
            raise ValueError(f"`path` must be a folder, and {self.folder.absolute()} is none.")
        self.main = "mocks" if files.data is None else "data"
        self.name = ", ".join(map(_name, parts_of(getattr(files, self.main)).values()))
        self.data: dict[str, Vectors] = {}
        self.sets: dict[str, dict[str, Vectors]] = {}
        self.matrices: dict[str, Vectors] = {}
        self.file: tuple[Path, str] | None = None
        self.carried: Mapping[str, Vectors | None] = {}
        self.hashes: dict[str, str] = {}
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._opened: dict[str, tuple[Path, str, Contents]] = {}

        parts = [name.lower() for name in (*parts_of(files.data), *parts_of(files.mocks)) if name]
        for option, value in self._said.items():
            for name in value if _is_by_part(option, value) else ():
                if name.lower() not in parts:
                    raise ValueError(
                        f"`{option}` names {name!r}, which is none of the names in `data` "
                        f"({', '.join(dict.fromkeys(parts)) or 'it is one file'})."
                    )
        if isinstance(files.data, str):
            with about("data"):
                path, _, contents = self._peek(files.data)
            is_named = "covariance" in contents.senses.values()
            self.carried = {"covariance": None} if is_named else contents.parts
            self.file = Path(path), contents.kind
        self.positions = self.array("k" if self.is_spectrum else "x")

    def said(self, part: str = "") -> Said:
        """Return what the user says of the files of one part of the vector."""
        given = {o: of_part(v, part) if _is_by_part(o, v) else v for o, v in self._said.items()}
        own = [found] if (found := of_part(self.data, part)) else self.data.values()
        return Said(
            **given,
            one_mock_per=self.files.one_mock_per,
            size=sum(vector.values.size for vector in own),
            header=next((vector.header for vector in own), ()),
            part=part,
            others=self._said["columns"] if _is_by_part("columns", self.files.columns) else {},
        )

    @property
    def reading(self) -> str:
        """How the columns of the data's tables were read, to end a refusal."""
        readings = "; ".join(n for part in self.data.values() if part.table for n in part.notes)
        return readings and f" The data were read as: {readings}. If that is wrong, set `columns`."

    def note(self, option: str, *remarks: str) -> None:
        """Log how an option's file was read."""
        self.notes += [f"`{option}`: {remark}." for remark in remarks if remark]

    def _record(self, option: str, digest: str) -> None:
        earlier = self.hashes.get(option)
        self.hashes[option] = digest if earlier is None else cache.digest(earlier, digest)

    def _peek(self, source: str | Array) -> tuple[Path | str, str, Contents]:
        """Return a file's name, its hash and what it holds. It is parsed only once."""
        if not isinstance(source, str):
            content = np.where(np.isnan(source), np.nan, source).tobytes()  # YAML signs a NaN.
            digest = cache.digest(source.shape, hashlib.sha256(content).hexdigest())
            return _name(source), digest, Contents(bare=source)
        if source not in self._opened:
            file = find_one(source, self.folder)
            self._opened[source] = file.path, file.digest, registry.read(file)
        return self._opened[source]

    @contextmanager
    def open(self, option: str, source: str | Array) -> Iterator[Contents]:
        """Give what one file holds, count it as an input, and name it in any error."""
        with about(option):
            name, digest, contents = self._peek(source)
            self._record(option, digest)
            with reading(name):
                yield contents

    def read(self, exported: bool) -> None:
        """Read the data, the sets of mocks and the matrices. `exported` is as in `load`."""
        self.data = self._parts("data")
        own = {"covariance": self.files.mocks is None and not exported, "window": self.for_model}
        for option in (*own, "target"):
            source = getattr(self.files, option)
            if option in self.carried and source is None:
                source = own[option] and self.files.data
            elif option in self.carried and _name(source) != self.name:
                self.note(option, f"that in {self.name} is set aside, with any systematics in it")
            if source is not None and source is not False:
                self.matrices[option] = self.vectors(option, source)
        if self.files.covariance_n_mocks is not None and "covariance" not in self.matrices:
            raise ValueError(
                "`covariance_n_mocks` describes a matrix, and there is no `covariance` file. "
                "Remove it; to take fewer `mocks`, use `n_mocks`."
            )
        self.sets = {option: parts for option in SETS if (parts := self._parts(option))}
        read = [part for parts in (self.data, *self.sets.values()) for part in parts.values()]
        if self.files.columns and not any(part.renamed for part in read):
            raise ValueError(
                f"`columns` fits none of the files ({self.name}): it must name each column of a "
                "table, or columns that a file has. Correct or remove it."
            )

    def _parts(self, option: str) -> dict[str, Vectors]:
        sources = parts_of(getattr(self.files, option, None))
        return {part: self.vectors(option, source, part) for part, source in sources.items()}

    def vectors(self, option: str, source: Any, part: str = "") -> Vectors:
        """Read what one of an option's files or arrays holds, or one set of files of mocks."""
        said, is_array = self.said(part), isinstance(source, np.ndarray)
        if option in SETS and not is_array:
            with about(option):
                patterns = (source,) if isinstance(source, str) else source
                files = [file for name in patterns for file in find(name, self.folder)]
                self._record(option, content_hash(files))
                # Models are named by their parameters, and not alike.
                found = read_set(files, said, len(files) == len(patterns) or option == "models")
        else:
            held = OPTIONS[option].metadata["held_as"] if option in OPTIONS else ()
            read = mocks_of if option in SETS else measurement_in
            with self.open(option, source) as contents:
                found = matrix_in(contents, held, said.statistic) if held else read(contents, said)
        if found.table and found.bins and not found.bins.states("triangles").any():
            with about(option, _name(source)):
                self._check_rows(found.bins, option, said)
        self.note(option, *(f"{_name(source)}: {note}" for note in found.notes))
        return replace(found, source=_name(source), by_row=found.by_row or is_array)

    def _check_rows(self, bins: Bins, option: str, said: Said) -> None:
        """Refuse a table with a position twice in one segment, and warn of data out of order."""
        filled = bins.take(bins.states("x") & (bins["n_modes"] != 0))
        runs, kind = [filled.x[at] for at in filled.segments.values()], said.statistic or "generic"
        if all(np.unique(x).size == x.size for x in runs):
            sets_order = option == "data" and not self.is_spectrum and self.positions is None
            if sets_order and any(x.size > 1 and not (rises(x) or rises(-x)) for x in runs):
                self.warnings.append(
                    f"The rows of {self.name} are not in order of position. The model, and any "
                    "array that does not state its bins, must follow the file's order."
                )
        elif not (STATISTICS[kind].symbol or getattr(self.files, "segment", None)):
            turn = np.tril(bins.x[:, None] == bins.x).sum(axis=1)
            in_blocks = (np.diff(turn) >= 0).all() and np.ptp(np.bincount(turn)[1:]) == 0
            segment = (np.unique(turn) if in_blocks else turn).tolist()
            raise ValueError(
                f"it has {bins.label(turn.argmax())} more than once, and nothing tells those rows "
                "apart. Name a column of labels `segment`; or, if every file has its rows in this "
                f"order, set `segment: {segment}`."
            )

    def array(self, option: str) -> NDArray[Any] | None:
        """Return an option that is a list, or a file with that list, or None if it is not set."""
        value = getattr(self.files, option)
        if not isinstance(value, str):
            return None if value is None else np.array(value)
        with self.open(option, value) as contents:
            array = list_in(contents, option, OPTIONS[option].metadata["held_as"])
            if option != "segment" and not np.isfinite(numbers("It", array)).all():
                raise ValueError("it holds a value that is not finite.")
            return array
