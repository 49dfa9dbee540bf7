"""Keeping a chart's width for its plot, however long the names in its legends and on its rows are."""

from copy import deepcopy
from typing import Any

from .theme import CONFIG, CONTAINER_WIDTH, FIRST_SCREEN, INK

Spec = dict[str, Any]  # Vega-Lite

CHAR_WIDTH = 5.7  # pixels, at the labels' size
NAMES_SHARE = 1 / 3  # of a chart's width. Names that need more stand above their rows, inside the plot.
ROW_HEIGHT = 26  # the least that has room for a name above the marks
_NAMES = {"name": "row-names"}  # the data of the layer that writes them inside the plot
_LEGEND_CHANNELS = ("color", "shape", "stroke", "strokeDash")


def row_names(spec: Spec) -> list[str]:
    """The names along the y-axis of a chart made with `row_axis`, and none for any other chart."""
    return next((y["scale"]["domain"] for y in _row_channels(spec)), [])


def fit(spec: Spec) -> Spec:
    """Wrap the legends above the plot, and move row names into it where they would take too much of its width."""
    for layer in spec["layer"]:
        for name in _LEGEND_CHANNELS:
            _wrap_legend(layer.get("encoding", {}).get(name, {}))
    names = row_names(spec)
    return (_with_movable_names(spec, names) if names else spec) | {"config": CONFIG}


def first_screen(spec: Spec) -> Spec:
    """A chart of rows with only as many of them as fit on a page's first screen."""
    names = row_names(spec)
    if not names or spec["height"] <= FIRST_SCREEN:
        return spec
    kept = names[: FIRST_SCREEN // ROW_HEIGHT]
    dropped = set(names) - set(kept)
    datasets = {key: [row for row in rows if row.get("name") not in dropped] for key, rows in spec["datasets"].items()}
    layers = deepcopy([layer for layer in spec["layer"] if layer["data"] != _NAMES])
    return _with_movable_names(spec | {"layer": layers, "datasets": datasets, "height": FIRST_SCREEN}, kept)


def _row_channels(spec: Spec) -> list[Spec]:
    channels = (layer.get("encoding", {}).get("y", {}) for layer in spec["layer"])
    return [y for y in channels if y.get("field") == "name" and "domain" in y.get("scale", {})]


def _wrap_legend(channel: Spec) -> None:
    """As many columns as the plot has room for. Vega would put every entry in one line, and squeeze the plot."""
    entries = (channel.get("scale") or {}).get("domain")
    if channel.get("type") != "nominal" or not entries or channel.get("legend", {}) is None:
        return
    title_width = CHAR_WIDTH * len(channel.get("title") or "") + 10
    widths = [CHAR_WIDTH * len(str(entry)) + 36 for entry in entries]
    room = f"(width - {title_width:.0f})"
    columns = f"{room} > {sum(widths):.0f} ? {len(widths)} : max(1, floor({room} / {max(widths):.0f}))"
    limits = {"columns": {"expr": columns}, "labelLimit": {"expr": f"max(80, {room} - 24)"}}
    channel["legend"] = channel.get("legend", {}) | limits


def _with_movable_names(spec: Spec, names: list[str]) -> Spec:
    """Only the browser knows the chart's width. A file has no container, and grows to hold the names."""
    least_width = CHAR_WIDTH * max(map(len, names)) / NAMES_SHARE
    is_narrow = f"({CONTAINER_WIDTH} < {least_width:.0f})"
    channels = _row_channels(spec)
    for y in channels:
        y["axis"] |= {"labelExpr": f"{is_narrow} ? '' : datum.label", "bandPosition": 1}
        y["scale"] |= {"domain": names, "align": 1, "paddingInner": {"expr": f"{is_narrow} ? 0.5 : 0"}}
        y["scale"] |= {"paddingOuter": {"expr": f"{is_narrow} ? 0.25 : 0"}}
    text = {"type": "text", "align": "left", "baseline": "bottom", "x": 2, "fontSize": 11, "color": INK}
    labels = {
        "data": _NAMES,
        "mark": text | {"text": {"expr": f"{is_narrow} ? datum.name : ''"}, "limit": {"expr": "width"}, "aria": False},
        "encoding": {"y": channels[0] | {"bandPosition": 0}, "tooltip": {"field": "name", "type": "nominal"}},
    }
    datasets = spec["datasets"] | {_NAMES["name"]: [{"name": name} for name in names]}
    height = max(spec["height"], ROW_HEIGHT * len(names))
    return spec | {"layer": [*spec["layer"], labels], "datasets": datasets, "height": height}
