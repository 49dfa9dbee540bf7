"""`compare`."""

from typing import Any

import typer

from ..analysis.compare.comparison import Comparison, Pair
from ..analysis.explain import decisions, doubts
from ..schemas.errors import InferdeckError
from ..schemas.units import plural
from .terminal import echo, echo_frame, echo_json, echo_remarks


def show(found: Comparison, *, as_json: bool) -> None:
    caveats, notes = doubts.of_comparison(found), decisions.comparison_notes(found) + found.view.notes
    if as_json:
        unmatched = [
            {"side": one.side, "conditions": one.conditions, "metric": one.axis and one.axis.metric.name}
            | {"basis": one.axis and one.axis.basis, "reason": one.reason}
            for one in found.unmatched
        ]
        answer = {"pairs": list(map(_entry, found.pairs)), "unmatched": unmatched, "tolerance": found.tolerance}
        echo_json(answer | {"caveats": [vars(caveat) for caveat in caveats], "notes": notes})
        return
    echo("\n".join(decisions.of_comparison(found)))
    for heading, table in (
        ("", decisions.pair_table(found)),
        ("\nWithout a partner:", decisions.unmatched_table(found)),
    ):
        if table.height:
            echo(heading)
            echo_frame(table)
    echo_remarks(caveats, notes)


def check(found: Comparison) -> None:
    """A gate never passes by judging nothing."""
    if worse := found.tally["worse"]:
        echo(f"Check failed: the candidate is worse in {plural(worse, 'pair')}.", error=True)
        raise typer.Exit(3)
    if not found.judged:
        cause = "Run each side more times." if found.pairs else "No trial found a partner."
        raise InferdeckError(f"The check judged nothing: no pair is better, worse or equivalent. {cause}")


def _entry(pair: Pair) -> dict[str, Any]:
    change = pair.change
    in_perplexity = {"perplexity_change": change.effect, "perplexity_interval": change.effect_interval}
    return {
        "conditions": pair.conditions,
        "metric": pair.axis.metric.name,
        "stat": pair.axis.stat,
        "basis": pair.axis.basis,
        "baseline": change.before,
        "candidate": change.after,
        "change": change.relative,
        "interval": change.interval,
        "verdict": pair.verdict,
        "reason": pair.reason,
        "method": change.method,
        "runs": pair.runs,
        "differences": pair.differences,
    } | (in_perplexity if pair.axis.metric.name == "nll" else {})
