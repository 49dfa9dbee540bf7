"""Keeping a chart's width for its plot, however long the names in its legends and on its rows are."""

from typing import Any

from .theme import CONFIG, FIRST_SCREEN, INK, Row

Spec = dict[str, Any]  # Vega-Lite

CHAR_WIDTH = 6.6  # pixels, at the labels' size
MAX_SIDE_NAME = 32  # characters. A longer name stands above its row, inside the plot.
NAME_HEIGHT, MIN_ROW_HEIGHT = 13, 20
_LEGEND_CHANNELS = ("color", "shape", "stroke", "strokeDash")


def row_names(spec: Spec) -> list[str]:
    """The names along the y-axis of a chart made with `row_axis`, and none for any other chart."""
    return next((y["scale"]["domain"] for y in _row_channels(spec)), [])


def fit(spec: Spec) -> Spec:
    """Wrap the legends above the plot, and move long row names into it."""
    for layer in spec["layer"]:
        for name in _LEGEND_CHANNELS:
            _wrap_legend(layer.get("encoding", {}).get(name, {}))
    names = row_names(spec)
    if max(map(len, names), default=0) > MAX_SIDE_NAME:
        spec = _with_names_inside(spec, names)
    return spec | {"config": CONFIG}


def first_screen(spec: Spec) -> Spec:
    """A chart of rows with only as many of them as fit on a page's first screen."""
    names = row_names(spec)
    if not names or spec["height"] <= FIRST_SCREEN:
        return spec
    row_height = spec["height"] / len(names)
    least_height = MIN_ROW_HEIGHT + (NAME_HEIGHT // 2 + 2 if max(map(len, names)) > MAX_SIDE_NAME else 0)
    kept = names[: int(FIRST_SCREEN // min(row_height, least_height))]
    dropped = set(names) - set(kept)

    def with_kept_rows(layer: Spec) -> Spec:
        if not (y := next(iter(_row_channels({"layer": [layer]})), None)):
            return layer
        return layer | {"encoding": layer["encoding"] | {"y": y | {"scale": y["scale"] | {"domain": kept}}}}

    datasets = {key: [row for row in rows if row.get("name") not in dropped] for key, rows in spec["datasets"].items()}
    return spec | {"layer": list(map(with_kept_rows, spec["layer"])), "datasets": datasets, "height": FIRST_SCREEN}


def _row_channels(spec: Spec) -> list[Spec]:
    channels = (layer.get("encoding", {}).get("y", {}) for layer in spec["layer"])
    return [y for y in channels if y.get("field") == "name" and "domain" in y.get("scale", {})]


def _wrap_legend(channel: Spec) -> None:
    """As many columns as the plot has room for. Vega would put every entry in one line, and squeeze the plot."""
    entries = (channel.get("scale") or {}).get("domain")
    if channel.get("type") != "nominal" or not entries or channel.get("legend", {}) is None:
        return
    title_width = CHAR_WIDTH * len(channel.get("title") or "") + 10
    widths = [CHAR_WIDTH * len(str(entry)) + 32 for entry in entries]
    room = f"(width - {title_width:.0f})"
    columns = f"{room} > {sum(widths):.0f} ? {len(widths)} : max(1, floor({room} / {max(widths):.0f}))"
    limits = {"columns": {"expr": columns}, "labelLimit": {"expr": f"max(80, {room} - 24)"}}
    channel["legend"] = channel.get("legend", {}) | limits


def _with_names_inside(spec: Spec, names: list[str]) -> Spec:
    """Each row gains a line of text, and its marks move down to make room."""
    channels = _row_channels(spec)
    height = spec["height"] + (NAME_HEIGHT * len(names) if spec["height"] < 40 * len(names) else 0)
    for y in channels:
        y["axis"] = {"labels": False, "ticks": False, "domain": False, "grid": True, "bandPosition": 1.1}
        y["scale"] = {"type": "band", "domain": names, "paddingInner": 0.42, "paddingOuter": 0.26, "align": 1}
    rows: list[Row] = [{"name": name} for name in names]
    text = {"type": "text", "align": "left", "baseline": "bottom", "x": 2, "fontSize": 11, "color": INK}
    labels = {
        "data": {"name": "row-names"},
        "mark": text | {"limit": {"expr": "width"}, "opacity": 0.85},
        "encoding": {
            "y": channels[0] | {"bandPosition": 0},
            "text": {"field": "name", "type": "nominal"},
            "tooltip": {"field": "name", "type": "nominal"},
        },
    }
    datasets = spec["datasets"] | {"row-names": rows}
    return spec | {"layer": [*spec["layer"], labels], "datasets": datasets, "height": height}
