"""Short ways to write a table, and to write what was read from a file."""

from inferdeck.ingest.detection import read


def markdown(header, *rows):
    lines = [header, ",".join("--" for _ in header.split(",")), *rows]
    return "".join(f"| {line.replace(',', ' | ')} |\n" for line in lines)


def summaries(content, name=""):
    """Return each trial as `status conditions: values`, where the status is left out if it is ok."""
    texts = []
    for trial in read(content if isinstance(content, bytes) else content.encode(), name=name).trials:
        conditions = [trial.status, *(f"{key}={value}" for key, value in trial.conditions.items())]
        values = [f"{entry.metric}:{entry.stat}={entry.value:g}".replace(":value", "") for entry in trial.measurements]
        texts.append(f"{' '.join(conditions[trial.status == 'ok' :])}: {' '.join(values)}".strip())
    return texts
