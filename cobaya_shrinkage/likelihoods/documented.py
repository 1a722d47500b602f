"""Makes `cobaya-doc` and `cobaya-bib` show what a class inherits, with its comments."""

from typing import Any

from cobaya.likelihood import Likelihood
from cobaya.typing import empty_dict
from cobaya.yaml import yaml_dump, yaml_load


class DocumentedLikelihood(Likelihood):
    """A likelihood whose YAML files hold one commented option a paragraph."""

    @classmethod
    def _inherited_files(cls, ending: str) -> list[str]:
        """Return the texts beside each class from the base down."""
        classes = [base for base in reversed(cls.__mro__) if issubclass(base, DocumentedLikelihood)]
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
