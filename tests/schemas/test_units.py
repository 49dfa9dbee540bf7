import pytest

from inferdeck.schemas import units


@pytest.mark.parametrize(
    ("value", "text"),
    [(5352.87, "5,353"), (103.4907, "103.5"), (0.41620, "0.4162"), (0, "0"), (2000, "2,000"), (1.15e24, "1.15e+24")],
)
def test_rounding(value, text):
    assert units.format_number(value) == text


def test_decimal_and_binary_units_differ_and_kinds_do_not_mix():
    assert (units.factor("MB", "bytes"), units.factor("MiB", "bytes"), units.factor("s", "bytes")) == (1e6, 2**20, None)
