"""The base class of fitted models."""

from dataclasses import dataclass

from fastlvq.preprocessing.preprocessor import Preprocessor


@dataclass(frozen=True, eq=False)
class Model:
    """The result of a fit. Neither it nor its arrays are ever modified."""

    preprocessor: Preprocessor

    @property
    def has_typicality(self) -> bool:
        """Whether the model can score the similarity of a row to the training data."""
        return False

    def validate(self) -> None:
        """Raise a ValueError if the fields are inconsistent.

        Only a model that was read from a file can be inconsistent, so the error messages name the
        fields by their keys in the file.
        """


def check_invariant(condition: object, message: str) -> None:
    """Raise a ValueError with `message` unless `condition` is true."""
    if not condition:
        raise ValueError(message)
