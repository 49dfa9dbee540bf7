"""Widgets whose value lives in the address bar, so that a link reproduces the view.

Streamlit's own binding puts a widget's label in the address and drops an unknown one silently. Ours holds the stable
name, and says when a link asks for something that is not there.
"""

from collections.abc import Callable, Collection, Sequence

import streamlit as st

from ...schemas.conditions import as_number, format_value
from ...schemas.metrics import metric
from .text import literal, metric_label

NONE = "none"
MAX_OPTIONS = 500  # that are sent to the browser; any other can be typed


def choose(
    label: str,
    name: str,
    options: Sequence[str],
    default: str | None = None,
    show: Callable[[str], str] = str,
    *,
    resets: Callable[[str], bool] | None = None,
    about: Callable[[str], str] | None = None,
) -> str:
    """One of the options. Choosing another drops the parameters for which `resets` is true."""
    wanted = st.query_params.get(name)
    value = wanted if wanted is not None and wanted in options else options[0] if default is None else default

    def changed() -> None:
        kept = {other: st.query_params.get_all(other) for other in st.query_params if not (resets and resets(other))}
        st.query_params.from_dict(kept | {name: [st.session_state[_key(name)]]})  # at once: one step of history

    st.session_state[_key(name)] = value
    hint = literal(about(value)) if about else None
    offered, many = list(dict.fromkeys([*options[:MAX_OPTIONS], value])), len(options) > MAX_OPTIONS
    hint = _more(options) or hint
    st.selectbox(
        literal(label), offered, format_func=show, key=_key(name), on_change=changed, help=hint, accept_new_options=many
    )
    if wanted not in (None, value):
        st.warning(literal(f"The link asks for {wanted}, which is not on offer here."))
    return value


def choose_metric(
    label: str, name: str, options: Sequence[str], default: str | None = None, *, resets: Collection[str]
) -> str:
    """A metric, with its definition as help. Choosing another drops the parameters in `resets`."""
    return choose(
        label,
        name,
        options,
        default,
        metric_label,
        resets=resets.__contains__,
        about=lambda one: metric(one).definition,
    )


def choose_many(
    label: str, name: str, options: Sequence[str], default: Sequence[str] = (), placeholder: str = "All"
) -> list[str]:
    """Some of the options. A value that the link names and the data lacks stays chosen, so the view never widens."""
    values = (
        list(dict.fromkeys(filter(None, st.query_params.get_all(name)))) if name in st.query_params else list(default)
    )

    def changed() -> None:
        if (chosen := st.session_state[_key(name)]) or default:
            st.query_params[name] = chosen or ""
        else:
            st.query_params.pop(name, None)

    st.session_state[_key(name)] = values
    offered = list(dict.fromkeys([*options[:MAX_OPTIONS], *values]))
    st.multiselect(
        literal(label),
        offered,
        key=_key(name),
        on_change=changed,
        placeholder=placeholder,
        wrap=True,
        help=_more(options),
        accept_new_options=len(options) > MAX_OPTIONS,
    )
    return values


def number(label: str, name: str, placeholder: str) -> float | None:
    """A positive number, or nothing."""
    value = as_number(st.query_params.get(name, ""))
    value = value if value and 0 < value <= 1e6 else None

    def changed() -> None:
        if chosen := st.session_state[_key(name)]:
            st.query_params[name] = format_value(chosen)
        else:
            st.query_params.pop(name, None)

    st.session_state[_key(name)] = value
    st.number_input(label, 0.0, 1e6, None, 1.0, key=_key(name), on_change=changed, placeholder=placeholder)
    return value


def line(label: str, name: str, placeholder: str, hint: str) -> str:
    """A line of text. A link may give it in several parts."""
    value = "; ".join(st.query_params.get_all(name))

    def changed() -> None:
        if typed := chosen(name).strip():
            st.query_params[name] = typed
        else:
            st.query_params.pop(name, None)

    st.session_state[_key(name)] = value
    st.text_input(label, key=_key(name), on_change=changed, placeholder=placeholder, help=hint)
    return value


def chosen(name: str) -> str:
    """What a widget holds now, which the address may not yet."""
    return str(st.session_state[_key(name)])


def _more(options: Sequence[str]) -> str | None:
    return f"The first {MAX_OPTIONS} of {len(options):,} are listed. Type any other." if options[MAX_OPTIONS:] else None


def _key(name: str) -> str:
    return f"address:{name}"
