"""A record of a file in an unknown format: the named cells of one run or one request."""

from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import NamedTuple

from ...schemas.records import TrialCaveat
from ..parsing.fields import Field

Cells = dict[str, Field]


class Heading(NamedTuple):
    text: str
    is_title: bool = False  # only the line above a table, which may be any sentence


class Record(NamedTuple):
    group: str  # the table or array that it is a row of
    location: Field
    cells: Cells  # by dotted name; a cell holds one value or a list of numbers
    nested: bool = False  # it is inside another JSON record
    headings: tuple[Heading, ...] = ()  # those that it is under, the outermost first
    context: Mapping[str, Field] = MappingProxyType({})  # conditions from the text around it, not from its own fields
    caveats: tuple[TrialCaveat, ...] = ()
    inherited: Collection[str] = ()  # the names of the cells that belong to the JSON records around it
