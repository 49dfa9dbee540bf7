"""Check Inferdeck against published files that are not in this repository: python .ci/check_real_files.py CORPUS

The result folders are checked too, if `folders` is beside the corpus.
"""

import json
import math
import sys
import tempfile
import warnings
from pathlib import Path

from inferdeck import Store
from inferdeck.analysis.points.view import build_view
from inferdeck.api.studies import Catalog
from inferdeck.ingest import examples
from inferdeck.schemas.records import Options


def check_examples(originals: Path, catalog: Catalog) -> None:
    """Each converted example has its original's values, and none of its prose."""
    folders = ("diffusion-bench", "host-cache", "phone-chat", "planner-cache")
    converted = [path for folder in folders for path in (examples.FOLDER / folder).glob("*.json")]
    assert len(converted) == 5
    for path in converted:
        [original] = originals.glob(f"{path.stem}.*")
        ours, theirs = (catalog.inspect(file, Options()).reading.trials for file in (path, original))
        assert ours == theirs, path
        assert not any(note[-40:] in original.read_text() for note in json.loads(path.read_text())["notes"]), path


def check_quant_study(folder: Path, store: Store) -> None:
    """Three tools' files join into 16 quantizations."""
    with warnings.catch_warnings(action="ignore"):
        outcomes = store.ingest(folder, "s", name_pattern="{model}-{_}-{quant}", map="delta_mib=vram_increment:MiB")
    assert all(name.endswith("sizes.tsv") for name in outcomes.filter(status="refused")["source"])
    qwen = {"model": "qwen2.5-3b-instruct"}
    points = store.frontier("s", "vram_increment", "nll", where=qwen).to_dict()["points"]
    assert (len(points), sum(point["frontier"] for point in points)) == (16, 11)
    points = store.frontier("s", "decode_throughput", "nll", where=qwen).to_dict()["points"]
    assert [point["n"] for point in points] == [3] * 16
    limits = ["vram_increment<=2200MiB", "decode_throughput>=300"]
    pick = store.pick("s", minimize="nll", require=limits, where=qwen).to_dict()
    assert (pick["winner"]["conditions"], len(pick["candidates"])) == ({"quant": "IQ4_XS"}, 16)


def check_quant_example(store: Store) -> None:
    """The example made from that study has the values of its files."""
    store.ingest(examples.FOLDER / "qwen-quants", "example")
    for x in ("vram_increment", "decode_throughput", "prefill_throughput", "prefill_time"):
        ours, theirs = (
            {point["conditions"]["quant"]: (point["x"], point["y"]) for point in answer.to_dict()["points"]}
            for answer in (
                store.frontier("example", x, "nll"),
                store.frontier("s", x, "nll", where={"model": "qwen2.5-3b-instruct"}),
            )
        )
        assert ours == theirs, x


def check_unflagged_quant_study(folder: Path, store: Store) -> None:
    """The names alone join each quantization's speed to its own perplexity."""
    with warnings.catch_warnings(action="ignore"):
        store.ingest(folder, "unflagged")
    qwen = {"model": "qwen2.5-3b-instruct"}
    joined, expected = (
        {point["conditions"]["quant"]: point["y"] for point in answer.to_dict()["points"]}
        for answer in (store.frontier(study, "decode_throughput", "nll", where=qwen) for study in ("unflagged", "s"))
    )
    assert joined == expected


def check_folders(folders: Path, store: Store) -> None:
    """With no flags, each folder has as many points as it has configurations."""

    def points(name: str, metric: str, by: list[str] | None = None) -> list[dict[str, str]]:
        with warnings.catch_warnings(action="ignore"):
            store.ingest(folders / name)
        view = build_view(Catalog.in_folder(store.path).load([name]), [metric], by=by)
        return [point.shared | {"value": str(point[view.axes[0]])} for point in view.points]

    shapes = points("prefill-decode-ratio", "output_throughput")
    assert len(shapes) == 27
    assert {point["variant"] for point in shapes} == {"1p3d", "2p2d", "3p1d"}
    assert len({(point["prompt_len"], point["output_len"]) for point in shapes}) == 3
    assert len(points("gpu-servers", "output_throughput")) == 42
    errors = {point["source"]: float(point["value"]) for point in points("gpu-servers", "error_rate")}
    assert any("l40s_x_2_ibnz" in name and math.isclose(rate, 1 - 979 / 1200) for name, rate in errors.items())
    assert len(points("llama-backends", "decode_throughput")) == 269
    assert Catalog.in_folder(store.path).load(["llama-backends"]).failed.height == 16
    history = points("llama-history", "prefill_throughput", ["variant", "date"])
    assert len(history) == 33
    amdvlk = {point["date"]: float(point["value"]) for point in history if point["variant"] == "vulkan_amdvlk"}
    assert round(amdvlk["2026-02-05"] / amdvlk["2026-01-10"] - 1, 3) == -0.266


if __name__ == "__main__":
    corpus = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as home:
        check_examples(corpus / "founding", Catalog.in_folder(home))
        check_quant_study(corpus / "quant-study", Store(home))
        check_quant_example(Store(home))
        check_unflagged_quant_study(corpus / "quant-study", Store(home))
        print("The examples and the quantization study agree with their published files.")
        if (corpus.parent / "folders").is_dir():
            check_folders(corpus.parent / "folders", Store(home))
            print("Each result folder has a point for each of its configurations.")
