"""Random scenes, from few names and a coarse grid so that they collide often."""

from hypothesis import strategies as st

from sgplatform.names import HUMAN
from sgplatform.scene import ImageInfo, SceneBuilder

LABELS = ("person", "horse", "traffic light", "für")
PREDICATES = ("on", "next to", "left-of", "take one's hand")
ATTRIBUTES = ("red", "wooden")
SIZE = 120


@st.composite
def boxes(draw):
    x, y = draw(st.integers(0, 7)), draw(st.integers(0, 7))
    width, height = draw(st.integers(1, 5)), draw(st.integers(1, 5))
    return [10.0 * x, 10.0 * y, 10.0 * (x + width), 10.0 * (y + height)]


@st.composite
def scenes(draw, sources=(HUMAN,), names=("a.jpg", "b.jpg", "c.jpg"), datasets=("d",), splits=(None,)):
    """A scene without pixels that has a layer for each source."""
    builder = SceneBuilder()
    for source in sources:
        scores = st.just(1.0) if source == HUMAN else st.sampled_from([0.25, 0.5, 0.8, 1.0])
        rows = [
            builder.add_object(draw(st.sampled_from(LABELS)), draw(boxes()), draw(scores), source)
            for _ in range(draw(st.integers(0, 5)))
        ]
        if not rows:
            continue
        row = st.sampled_from(rows)
        triples = st.lists(
            st.tuples(row, st.sampled_from(PREDICATES), row), max_size=7, unique=source != HUMAN
        )
        for triple in draw(triples):
            builder.add_relation(*triple, draw(scores), source, None if source == HUMAN else draw(scores))
        for owner, name in draw(st.lists(st.tuples(row, st.sampled_from(ATTRIBUTES)), max_size=3)):
            builder.add_attribute(owner, name, draw(scores), source)
    return builder.build(
        ImageInfo(draw(st.sampled_from(names)), SIZE, SIZE),
        dataset=draw(st.sampled_from(datasets)),
        split=draw(st.sampled_from(splits)),
        annotated=HUMAN in sources,
        predicted_by=next((source for source in sources if source != HUMAN), None),
    )
