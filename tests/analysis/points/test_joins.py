import pytest

from inferdeck import Store
from inferdeck.analysis.points.view import build_view
from inferdeck.schemas.errors import ViewError


def test_a_join_that_would_multiply_systems_is_refused(study):
    speeds = [({"model": "m", "build": f"b{n}"}, {"ttft": 50 + n}) for n in range(5)]
    tables = study(*speeds, *(({"model": "m", "step": f"s{n}"}, {"nll": 2 + n}) for n in range(5)))
    with pytest.raises(ViewError, match="do not share build or step"):
        build_view(tables, ["ttft", "nll"])
    assert len(build_view(tables, ["ttft", "nll"], {"step": ["s0"]}).points) == 5


@pytest.mark.parametrize(("own", "is_flagged"), [({}, True), ({"hourly_price": "3"}, False)])
def test_one_price_for_different_hardware_has_a_caveat(study, own, is_flagged):
    study(({"device": "a"}, {"output_throughput": 100}), ({"device": "b"} | own, {"output_throughput": 200}))
    caveats = Store().pick("s", minimize="token_cost", price=1).caveats
    assert ("price" in [caveat.kind for caveat in caveats]) == is_flagged
