from hypothesis import given
from hypothesis import strategies as st

from sgplatform.disk_set import DiskSet

TEXT = st.text("a1\0é猫😀", max_size=3)


@given(st.lists(st.tuples(TEXT, TEXT)), TEXT)
def test_it_is_a_set_in_the_order_of_the_least_ranks(ranked, other):
    items = DiskSet(ranked=ranked)
    expected = list(dict.fromkeys(item for _, item in sorted((rank, item) for item, rank in ranked)))
    assert (list(items), len(items), bool(items)) == (expected, len(expected), bool(expected))
    assert (other in items) == (other in expected)
    assert list(DiskSet(item for item, _ in ranked)) == list(dict(ranked))
    items.add(other)
    assert other in items
