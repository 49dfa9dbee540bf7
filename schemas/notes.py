"""The kinds of note that code treats differently from the rest.

A note is a sentence about a file, stored and printed as a string. Each kind is a subclass of `str`, so code tests the
type and never the wording. The kind is not stored.
"""


class SkippedLineNote(str):
    """Says that a line was too long to read. If the file is then refused, this is given as the cause."""


class MissingModelNote(str):
    """Says that the file does not name its model. It is dropped once the user gives every trial a model."""


class QuotedNote(str):
    """Quotes the file's own prose, which its author may not have licensed for redistribution."""
