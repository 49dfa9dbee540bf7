"""Widgets whose value is a parameter of the URL, so that a link reproduces the view.

Streamlit's own binding puts an option's label in the URL, and silently drops an unknown one. These hold the option's
stable name, and warn when a link asks for something that is not there.
"""

import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from urllib.parse import quote

import streamlit as st

from ...schemas.conditions import as_number
from ...schemas.metrics import metric
from .text import literal, metric_label

NONE = "none"
MAX_OPTIONS = 500  # that are sent to the browser; any other can be typed
MAX_NUMBER = 1_000_000
PAUSE = "600ms"  # in typing, after which the text counts


def select(
    label: str,
    parameter: str,
    options: Sequence[str],
    default: str | None = None,
    label_of: Callable[[str], str] = str,
    *,
    resets: Callable[[str], bool] | None = None,
    help_of: Callable[[str], str] | None = None,
    rename: Callable[[str], str | None] | None = None,
) -> str:
    """One of the options. Choosing another drops the parameters for which `resets` is true.

    `rename` finds the option that an older link means.
    """
    linked = st.query_params.get(parameter)
    if linked and rename:
        linked = rename(linked) or linked
    value = linked if linked is not None and linked in options else options[0] if default is None else default

    def on_change() -> None:
        if widget_value(parameter) == value:  # Streamlit also calls this for a widget that has just left the page
            return
        kept = {name: st.query_params.get_all(name) for name in st.query_params if not (resets and resets(name))}
        st.query_params.from_dict(kept | {parameter: [widget_value(parameter)]})  # at once: one step of history

    st.session_state[_key(parameter)] = value
    st.selectbox(
        literal(label),
        list(dict.fromkeys([*options[:MAX_OPTIONS], value])),
        format_func=_unambiguous(label_of, options),
        key=_key(parameter),
        on_change=on_change,
        help=_overflow_help(options) or (literal(help_of(value)) if help_of else None),
        accept_new_options=len(options) > MAX_OPTIONS,
    )
    if linked not in (None, value):
        st.warning(literal(f"The link asks for {linked}, which is not available here."))
    return value


def optional(
    label: str,
    parameter: str,
    options: Sequence[str],
    default: str | None,
    label_of: Callable[[str], str],
    *,
    resets: Collection[str] = (),
) -> str | None:
    """One of the options, or None."""
    value = select(
        label,
        parameter,
        [NONE, *options],
        default or NONE,
        lambda key: "None" if key == NONE else label_of(key),
        resets=resets.__contains__,
    )
    return None if value == NONE else value


def switch(label: str, parameter: str, options: Mapping[str, str]) -> str:
    """One of a few views, as a row of buttons. `options` gives each one's label, and the first is the default."""
    default, linked = next(iter(options)), st.query_params.get(parameter, "")
    value = st.session_state[_key(parameter)] = linked if linked in options else default

    def on_change() -> None:
        if (chosen := widget_value(parameter)) != value:  # as in `select`
            write(parameter, "" if chosen == default else chosen)

    st.segmented_control(
        label,
        list(options),
        format_func=options.__getitem__,
        required=True,
        key=_key(parameter),
        on_change=on_change,
        label_visibility="collapsed",
    )
    return value


def select_metric(
    label: str, parameter: str, options: Sequence[str], default: str | None = None, *, resets: Collection[str]
) -> str:
    """A metric, with its definition as help. Choosing another drops the parameters in `resets`."""

    def definition(name: str) -> str:
        return metric(name).definition

    return select(label, parameter, options, default, metric_label, resets=resets.__contains__, help_of=definition)


def multiselect(
    label: str,
    parameter: str,
    options: Sequence[str],
    default: Sequence[str] = (),
    placeholder: str = "All",
    label_of: Callable[[str], str] = str,
    *,
    wrap: bool = True,
) -> list[str]:
    """Choose some options. A value from the URL stays chosen even if unknown, or a filter would silently vanish."""
    values = list(default)
    if parameter in st.query_params:
        values = list(dict.fromkeys(filter(None, st.query_params.get_all(parameter))))

    def on_change() -> None:
        if (chosen := st.session_state[_key(parameter)]) == values:  # as in `select`
            return
        if chosen or default:
            st.query_params[parameter] = chosen or ""
        else:
            st.query_params.pop(parameter, None)

    st.session_state[_key(parameter)] = values
    st.multiselect(
        literal(label),
        list(dict.fromkeys([*options[:MAX_OPTIONS], *values])),
        format_func=_unambiguous(label_of, options),
        key=_key(parameter),
        on_change=on_change,
        placeholder=placeholder,
        wrap=wrap,
        help=_overflow_help(options),
        accept_new_options=len(options) > MAX_OPTIONS,
    )
    return values


def number(
    label: str, parameter: str, placeholder: str, *, allow_zero: bool = False, highest: int = MAX_NUMBER
) -> float | None:
    """A number above zero, or None. It counts as it is typed, without Enter."""
    typed = text_input(label, parameter, placeholder, "")
    value = as_number(typed)
    if value is not None and (value > 0 or (allow_zero and value == 0)) and value <= highest:
        return value
    if typed:
        lowest = "from 0" if allow_zero else "above 0"
        message = f"{label} takes a number {lowest}, up to {highest:,}, so {typed} is not used."
        st.warning(literal(message))
    return None


def text_input(label: str, parameter: str, placeholder: str, help_text: str) -> str:
    """A line of text, which counts as it is typed. A link may give it in several parts."""
    value = "; ".join(st.query_params.get_all(parameter))

    def on_change() -> None:
        write(parameter, widget_value(parameter).strip())

    if st.session_state.get(_key(parameter), "").strip() != value:  # or it would overwrite what was typed meanwhile
        st.session_state[_key(parameter)] = value
    st.text_input(
        label, key=_key(parameter), on_change=on_change, placeholder=placeholder, help=help_text or None, live=PAUSE
    )
    return value


def write(parameter: str, value: str) -> None:
    """Set a parameter, or remove it if the value is empty. Each call is a step in the browser's history."""
    if value:
        st.query_params[parameter] = value
    else:
        st.query_params.pop(parameter, None)


def pin(parameter: str, value: str) -> None:
    """Add a default to the URL in place. Streamlit would add a step to the history, on which Back would then stop."""
    if parameter not in st.query_params:
        script = (
            f"const url = new URL(location); if (!url.searchParams.has('{parameter}')) {{"
            f"url.searchParams.set('{parameter}', decodeURIComponent('{quote(value, safe='')}'));"
            "history.replaceState(history.state, '', url) }"
        )
        with st.container(key=f"pin-{parameter}"):  # the browser runs a script only if its text is new
            st.html(f"<script>{{ {script} }} // {time.monotonic_ns()}</script>", unsafe_allow_javascript=True)


def widget_value(parameter: str) -> str:
    """What a widget holds now, which the URL may not yet."""
    return str(st.session_state[_key(parameter)])


def _unambiguous(label_of: Callable[[str], str], options: Sequence[str]) -> Callable[[str], str]:
    """Streamlit tells options apart by their labels, so those that share one are shown as they are."""
    counts = Counter(map(label_of, options[:MAX_OPTIONS]))
    return lambda option: label_of(option) if counts[label_of(option)] < 2 else option


def _overflow_help(options: Sequence[str]) -> str | None:
    if len(options) <= MAX_OPTIONS:
        return None
    return f"The first {MAX_OPTIONS} of {len(options):,} are listed. Type any other."


def _key(parameter: str) -> str:
    return f"url:{parameter}"
