"""The format of the search index's keys, for those who write them and those who read them.

A *term* is something that patterns ask for: a triple, a predicate, an attribute on a class, or a class with
its number of instances. A term's rows are sorted into *buckets* in the order of search results, so a search
can read the best few. Buckets stand in for a range scan, which ArcadeDB's edge indexes cannot do.

A row's *signature* hashes every fact of its image with its score, in three characters each, so that a search
can skip the image, or bound its score, without visiting it. A hash collision costs time, never a result.

In the graph, a bucket is the property `cell`, a signature `context`, and a number of instances `peers`.
"""

import base64
import hashlib
import math
import re
from bisect import bisect_right
from functools import lru_cache
from typing import NamedTuple, Self

from sgplatform.names import HUMAN

INDEXES = (
    "CREATE INDEX sgp_image_id IF NOT EXISTS FOR (i:Image) ON (i.id)",
    "CREATE INDEX sgp_label IF NOT EXISTS FOR (o:Object) ON (o.label)",
    # Also finds a category pair's relations when its extremes must be counted again.
    "CREATE INDEX sgp_triple IF NOT EXISTS FOR ()-[r:RELATES]-() ON (r.triple)",
    "CREATE INDEX sgp_described IF NOT EXISTS FOR ()-[h:HAS_ATTRIBUTE]-() ON (h.described)",
    "CREATE INDEX sgp_object_cell IF NOT EXISTS FOR (o:Object) ON (o.cell)",
    "CREATE INDEX sgp_triple_cell IF NOT EXISTS FOR ()-[r:RELATES]-() ON (r.cell)",
    "CREATE INDEX sgp_predicate_cell IF NOT EXISTS FOR ()-[r:RELATES]-() ON (r.predicate_cell)",
    "CREATE INDEX sgp_attribute_cell IF NOT EXISTS FOR ()-[h:HAS_ATTRIBUTE]-() ON (h.cell)",
    "CREATE INDEX sgp_term_subject IF NOT EXISTS FOR (t:SearchTerm) ON (t.subject)",
    "CREATE INDEX sgp_term_predicate IF NOT EXISTS FOR (t:SearchTerm) ON (t.predicate)",
    "CREATE INDEX sgp_term_object IF NOT EXISTS FOR (t:SearchTerm) ON (t.object)",
)
TERM_LABEL = "SearchTerm"

CERTAIN, SCORED = "certain", "scored"
BLOCKS = (HUMAN, CERTAIN, SCORED)
"""Human rows and predictions of score 1 tie, so their buckets go by image id. The others go by score."""
SHARDS, BANDS = 1024, 256
POSITIONS = SHARDS + BANDS
SHARD_STARTS = ["", *(f"{shard * 4:03x}" for shard in range(1, SHARDS))]
POSITION_DIGITS = 3
BUCKET_SUFFIXES = [f"{position:0{POSITION_DIGITS}x}" for position in range(POSITIONS)]
MOST_INSTANCES = 6
"""More instances of a class count as this many."""
INSTANCE_COUNTS = tuple(str(number + 1) for number in range(MOST_INSTANCES))
SLACK = 1e-9
"""More than rounding can move a score."""

_LETTERS = [chr(code) for code in range(35, 127)]
HUMAN_MARK = "!"
"""In a signature, stands where a prediction has its score."""
_FACT = re.compile("(..)(.)")


class TermIndex(NamedTuple):
    """Where the rows of one kind of term are found."""

    match: str
    bucket: str
    whole: str | None
    """The property that finds all of a term's rows in one lookup."""


TERM_INDEXES = {
    "triple": TermIndex("()-[row:RELATES]->()", "cell", "triple"),
    "predicate": TermIndex("()-[row:RELATES]->()", "predicate_cell", None),
    "attribute": TermIndex("()-[row:HAS_ATTRIBUTE]->()", "cell", "described"),
    "object": TermIndex("(row:Object)", "cell", "label"),
}


class Term(NamedTuple):
    """An attribute's name stands as `predicate`, and a class's number of instances as `object`."""

    kind: str
    subject: str
    predicate: str
    object: str

    @classmethod
    def parse(cls, name: str) -> tuple[Self, str]:
        """The term and block of a `SearchTerm` node's name."""
        *parts, block = name.split("\t")
        return cls(*parts), block

    @property
    def labels(self) -> tuple[str, ...]:
        """What `token` takes. Joined by tabs, they are the value of `TermIndex.whole`."""
        return (self.subject,) if self.kind == "object" else tuple(filter(None, self[1:]))


def term_name(term: tuple[str, ...], block: str) -> str:
    return "\t".join((*term, block))


def _level(score: float, levels: int) -> int:
    """Levels are narrowest near 1, where searches stop."""
    return min(int(levels * math.sqrt(max(1 - score, 0))), levels - 1)


def _highest_score(level: int, levels: int) -> float:
    return min(1 - (level / levels) ** 2 + SLACK, 1.0)


def highest_score(position: int) -> float:
    """No binding that uses a row at this position scores more."""
    return 1.0 if position < SHARDS else min(_highest_score(position - SHARDS, BANDS), 1 - SLACK / 2)


def shard_of(image_id: str) -> int:
    return bisect_right(SHARD_STARTS, image_id) - 1


def bucket(term: tuple[str, ...], score_bound: float, shard: int, *, human: bool) -> str:
    position = shard if human or score_bound > 1 - SLACK else SHARDS + _level(score_bound, BANDS)
    return bucket_prefix(term, block_at(position, human=human)) + BUCKET_SUFFIXES[position]


@lru_cache(maxsize=1 << 17)
def bucket_prefix(term: tuple[str, ...], block: str) -> str:
    digest = hashlib.blake2b(term_name(term, block).encode(), digest_size=6).digest()
    return base64.b64encode(digest).decode()


def position_of(bucket: str) -> int:
    return int(bucket[-POSITION_DIGITS:], 16)


def block_at(position: int, *, human: bool) -> str:
    return HUMAN if human else CERTAIN if position < SHARDS else SCORED


@lru_cache(maxsize=1 << 17)
def token(*labels: str) -> str:
    """Stands in a signature for a label, a label and its attribute, or a triple."""
    number = int.from_bytes(hashlib.blake2b("\t".join(labels).encode(), digest_size=4).digest())
    return _LETTERS[number % len(_LETTERS)] + _LETTERS[number // len(_LETTERS) % len(_LETTERS)]


def score_mark(score: float, *, human: bool) -> str:
    """Follows a fact's token."""
    return HUMAN_MARK if human else _LETTERS[_level(score, len(_LETTERS))]


MARK_BOUNDS = {HUMAN_MARK: 1.0} | {mark: _highest_score(n, len(_LETTERS)) for n, mark in enumerate(_LETTERS)}
"""The highest score that each mark can stand for."""


def facts_in(signature: str) -> list[tuple[str, str]]:
    """Tokens and their marks."""
    return _FACT.findall(signature)
