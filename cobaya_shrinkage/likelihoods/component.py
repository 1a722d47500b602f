"""A likelihood's manners towards Cobaya: its documentation, its defaults on a resume, its log."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from cobaya.likelihood import Likelihood
from cobaya.typing import empty_dict
from cobaya.yaml import yaml_dump, yaml_load

from cobaya_shrinkage.likelihoods import chains
from cobaya_shrinkage.theories import internals


@cache
def _defaults(cls: type[Likelihood]) -> dict[str, Any]:
    return cls.get_defaults()


class Component(Likelihood):
    """A likelihood that resumes older chains, and shows `cobaya-doc` all that it inherits.

    Its YAML files hold one commented option a paragraph. `warnings` holds those that it has logged.
    """

    _at_resume_prefer_new = (*Likelihood._at_resume_prefer_new, *chains.FREE_OPTIONS)

    def __init__(self, info: Mapping[str, Any] = empty_dict, *args: Any, **kwargs: Any) -> None:
        self.warnings: list[str] = []
        if not kwargs.get("standalone", True):  # A resume leaves out the options added since.
            info = {**self._own_defaults(), **info}
        super().__init__(info, *args, **kwargs)

    @classmethod
    def _own_defaults(cls) -> dict[str, Any]:
        """Return the package's defaults, whatever a user's subclass makes of them."""
        return _defaults(next(c for c in cls.__mro__ if c.__module__.startswith(__package__)))

    @classmethod
    def get_modified_defaults(
        cls, defaults: dict[str, Any], input_options: Any = empty_dict
    ) -> Any:
        """Leave out the options that were added since a resumed chain began.

        Cobaya would take one for a change. It stays if it is given, or a subclass has set it.
        """
        if (stored := internals.resumed_options()) is None:
            return defaults
        ours = cls._own_defaults()
        new = ours.keys() - {*stored, *input_options}
        added = {name for name in new if np.array_equal(defaults[name], ours[name])}
        kept = {name: value for name, value in defaults.items() if name not in added}
        # Cobaya hands the fingerprint on itself, but only when it compares the options.
        return kept | {"version": stored.get("version")} if internals.allows_changes() else kept

    @classmethod
    def compare_versions(cls, version_a: Any, version_b: Any, equal: bool = True) -> bool:
        """Leave the comparison of fingerprints to start-up, which can name what changed."""
        return False

    @classmethod
    def _inherited_files(cls, ending: str) -> list[str]:
        """Return the texts beside each class from the base down."""
        classes = [base for base in reversed(cls.__mro__) if issubclass(base, Component)]
        return [text for base in classes if (text := base.get_associated_file_content(ending))]

    @classmethod
    def get_defaults(
        cls,
        return_yaml: bool = False,
        yaml_expand_defaults: bool = True,
        input_options: Any = empty_dict,
    ) -> Any:
        """Return the defaults; as text, they are those of every base class too."""
        if not return_yaml:
            return super().get_defaults(input_options=input_options)
        paragraphs = [
            part.strip() for text in cls._inherited_files(".yaml") for part in text.split("\n\n")
        ]
        # A subclass's paragraph takes the place of the one that sets the same options.
        latest = {tuple(yaml_load(part) or [part]): part for part in paragraphs}
        params = cls.get_modified_defaults(cls.get_defaults()).get("params")
        return "\n\n".join([*latest.values(), yaml_dump({"params": params}) if params else ""])

    @classmethod
    def get_bibtex(cls) -> str:
        """Return the references of this class and of its bases."""
        return "\n".join(cls._inherited_files(".bibtex"))

    def _say(self, notes: Sequence[str], warnings: Sequence[str] = ()) -> None:
        for note in notes:
            self.mpi_info("%s", note)
        for warning in warnings:
            self.mpi_warning("%s", warning)
        self.warnings += warnings
