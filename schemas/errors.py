"""Failures that a user can act on. Their text is shown as it is, with no traceback."""


class InferdeckError(Exception):
    """Something was refused or failed; the message names the cause."""


class RefusedError(InferdeckError):
    """A file cannot be read as results."""


class NoResultsError(RefusedError):
    """A file plainly holds no results: it is prose, code or binary, not a result file that is broken or empty."""


class StoreError(InferdeckError):
    """The store cannot be opened, or cannot do what was asked."""


class ViewError(InferdeckError):
    """The chosen metrics or filters name something that the study does not have."""


class UsageError(InferdeckError):
    """An argument is not well formed. The command line exits with 2."""

    def __init__(self, message: str, option: str | None = None) -> None:
        super().__init__(message)
        self.option = option  # the argument at fault, by its Python name
