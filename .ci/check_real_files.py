"""Check Inferdeck against published files that are not in this repository: python .ci/check_real_files.py CORPUS"""

import json
import sys
import tempfile
import warnings
from pathlib import Path

from inferdeck import Store
from inferdeck.api.studies import Catalog
from inferdeck.ingest import examples
from inferdeck.schemas.records import Options


def check_examples(originals: Path, catalog: Catalog) -> None:
    """Each converted example has its original's values, and none of its prose."""
    converted = [path for path in examples.FOLDER.glob("*/*.json") if path.parent.name != "quantization"]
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


if __name__ == "__main__":
    corpus = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as home:
        check_examples(corpus / "founding", Catalog.in_folder(home))
        check_quant_study(corpus / "quant-study", Store(home))
    print("The examples and the quantization study agree with their published files.")
