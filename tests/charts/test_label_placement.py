from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from inferdeck.charts import label_placement


@given(st.lists(st.tuples(st.text(min_size=1, max_size=30), st.floats(0, 600), st.floats(0, 400))))
def test_names_never_overlap_or_leave_the_plot(names):
    sides = label_placement.place(names, [(x, y) for _, x, y in names], [], (600, 400), leaders=True)
    boxes = [label_placement.text_box(*name, side) for name, side in zip(names, sides, strict=True) if side]
    assert not any(label_placement.overlap(*pair) for pair in combinations(boxes, 2))
    assert all(box[0] >= 0 and box[1] >= 0 and box[2] <= 600 and box[3] <= 400 for box in boxes)


def test_only_crowded_names_get_leader_lines():
    names = [("first", 300, 200), ("second", 302, 201), ("third", 298, 190), ("alone", 100, 100)]
    sides = label_placement.place(names, [(x, y) for _, x, y in names], [], (600, 400), leaders=True)
    assert None not in sides
    assert [sides[0] in label_placement.FAR, sides[1] in label_placement.FAR, sides[3] in label_placement.FAR] == [
        True,
        True,
        False,
    ]
