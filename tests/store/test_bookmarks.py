"""A cluster reads its own writes if each session starts from the last bookmark. The driver logs both."""

import logging
import re

from sgplatform.scene import ImageInfo
from tests.store.test_identity import rider


def test_each_session_waits_for_the_last_write(neo4j_store, caplog):
    store = neo4j_store
    caplog.set_level(logging.DEBUG, "neo4j.io")
    steps = [
        lambda: store.write([rider(ImageInfo("a.jpg", 200, 100), "m")]),
        store.image_ids,
        lambda: store.cypher("CREATE (:Other)", write=True),
        lambda: list(store.cypher("MATCH (n) RETURN count(n)", confined=True)),
        lambda: store.cypher("CREATE (:Other)", write=True),
        lambda: store.write([rider(ImageInfo("b.jpg", 200, 100), "m")]),
    ]
    received = []
    for step in steps:
        caplog.clear()
        step()
        first_request = next(line for line in caplog.messages if re.search("C: (RUN|BEGIN)", line))
        assert not received or received[-1] in first_request
        received += re.findall(r"'bookmark': '([^']+)'", caplog.text)
    assert len(set(received)) >= 4
