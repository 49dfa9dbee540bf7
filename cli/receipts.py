"""What the commands print about the files that they read."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..schemas.records import Options
from .terminal import echo, echo_table

if TYPE_CHECKING:
    from ..api.studies import Outcome

PREVIEW_ROWS = 3


@dataclass
class Receipt:
    counts: Counter[str] = field(default_factory=Counter)  # of files, by status
    studies: dict[str, None] = field(default_factory=dict)  # that hold some of the files, in order
    added: dict[str, list[str]] = field(default_factory=dict)  # the new files' names, by study


def echo_outcomes(outcomes: Iterable["Outcome"], successes: tuple[str, ...], options: Options) -> Receipt:
    """Print a line for each file, one for all that were skipped, and one of totals."""
    from ..ingest.screening import describe_skipped

    receipt, skipped = Receipt(), []
    mapped_fields: set[str] = set()
    for outcome in outcomes:
        receipt.counts[outcome.status] += 1
        mapped_fields.update(outcome.mapped_fields)
        if outcome.status == "skipped":
            skipped.append(outcome.name)
            continue
        detail = f": {outcome.detail}" if outcome.detail else ""
        echo(f"{outcome.status:<13}  {outcome.name}{detail}", error=outcome.status == "refused")
        if outcome.status != "refused":
            receipt.studies[outcome.study] = None
        if outcome.status == "added":
            receipt.added.setdefault(outcome.study, []).append(outcome.name)
    if skipped:
        echo(f"{'skipped':<13}  {describe_skipped(skipped)}")
    totals = ", ".join(f"{receipt.counts[status]:,} {status}" for status in (*successes, "refused"))
    studies = receipt.studies
    echo(f"{totals}." + (f" {'Studies' if len(studies) > 1 else 'Study'}: {', '.join(studies)}" if studies else ""))
    warn_of_unused_mapping(options, mapped_fields)
    return receipt


def echo_proposal(study: str, pattern: str, names: Sequence[str]) -> None:
    """Print what a proposed name pattern takes from a few of the names, and the commands that settle the matter."""
    from ..ingest.overrides import conditions_from_path

    matches = [(name, named) for name in names if (named := conditions_from_path(pattern, f"{study}/{name}"))]
    shown = matches[:: -(-len(matches) // PREVIEW_ROWS)]
    echo(f"\nA name pattern would give conditions to {len(matches):,} of the {len(names):,} files, such as:")
    echo_table(["(file)", *shown[0][1]], ([name, *named.values()] for name, named in shown))
    reread = f"inferdeck reread --study {shlex.quote(study)}"
    echo(f"To use it, with any names in the braces: {reread} --name-pattern {shlex.quote(pattern)}")
    echo(f"If the files are repeats instead: {reread} --source '*' --set variant=repeats")


def warn_of_unused_mapping(options: Options, mapped_fields: Iterable[str]) -> None:
    from ..api.arguments import unused_mapping_warning

    if warning := unused_mapping_warning(options, mapped_fields):
        echo(warning, error=True)
