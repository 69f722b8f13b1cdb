import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sgplatform.retrieval.sentences import lexicon
from sgplatform.retrieval.sentences.parser import parse_sentence

OBJECTS = {"person", "stop sign", "hot dog", "orange", "watch", "train", "the man", "on table"}


def shown(thing):
    def clause(one):
        predicate = f"{'!' * one.negated}{'<' * one.passive}{one.predicate.upper()}"
        return f"{predicate} {shown(one.target)}" if one.target else predicate

    names = "|".join(one.name for one in (thing, *thing.alternatives))
    clauses = "; ".join(" | ".join(map(clause, (one, *one.alternatives))) for one in thing.clauses)
    count = f"[{thing.count}] " if thing.count else ""
    return f"{'!' * thing.negated}{count}{names}{clauses and f'({clauses})'}"


@pytest.mark.parametrize(
    ("text", "graph"),
    [
        ("man holding umbrella", "man(HOLDING umbrella)"),
        ("Kid eating PIZZA!", "kid(EATING pizza)"),
        ("show me photos of trains", "trains"),
        ("train tracks", "train tracks"),
        ("person ride horse", "person(RIDE horse)"),
        ("a person has a watch", "person(HAS watch)"),
        ("a stop sign next to a hot dog", "stop sign(NEXT TO hot dog)"),
        ("an orange on table", "orange(ON table)"),
        ("a woman in a red dress holding a cup", "woman(IN red dress; HOLDING cup)"),
        ("a woman holding a baby wearing a hat", "woman(HOLDING baby(WEARING hat))"),
        ("a horse ridden by a man", "horse(<RIDDEN man)"),
        ("the man is watched by the woman", "man(<WATCHED woman)"),
        ("the minister baptizes the woman", "minister(BAPTIZES woman)"),
        ("the man who sits in a chair wears a yellow tie", "man(SITS IN chair; WEARS yellow tie)"),
        ("the man sits in a chair and wears a yellow tie", "man(SITS IN chair; WEARS yellow tie)"),
        ("a man holding a cup that is red", "man(HOLDING cup(RED))"),
        ("a man wearing a hat and a scarf", "man(WEARING hat; WEARING scarf)"),
        ("a man wearing a hat and a woman holding a bag", "man(WEARING hat) & woman(HOLDING bag)"),
        ("a man and a woman riding horses", "man(RIDING horses) & woman(RIDING horses)"),
        ("a black and white cat", "black and white cat"),
        ("a red or blue car", "red car|blue car"),
        ("a cat or a dog on a sofa", "cat|dog(ON sofa)"),
        ("people sitting or standing", "people(SITTING | STANDING)"),
        ("a dog but no cat", "dog & !cat"),
        ("neither cats nor dogs", "!cats & !dogs"),
        ("pictures without cars or buses", "!cars|buses"),
        ("a person riding a bike without a helmet", "person(RIDING bike; !WITH helmet)"),
        ("a person with a hat but no glasses", "person(WITH hat; !WITH glasses)"),
        ("a man who isn't wearing a shirt", "man(!WEARING shirt)"),
        ("a beach with nobody", "beach(!WITH person)"),
        ("someone holding something", "person(HOLDING something)"),
        ("two dogs", "[exactly 2] dogs"),
        ("more than two horses", "[3 or more] horses"),
        ("3+ cars", "[3 or more] cars"),
        ("two or three cats", "[2 to 3] cats"),
        ("at most 4 people", "[0 to 4] people"),
        ("a group of people", "[3 or more] people"),
        ("a cup to the left of a laptop", "cup(TO THE LEFT OF laptop)"),
        ("a dog on the left", "dog(ON THE LEFT)"),
        ("a bus larger than a car", "bus(LARGER THAN car)"),
        ("ein Hund am Strand", ""),
        ("un perro en la playa", ""),
        ("um cachorro no parque", ""),
        ("海辺の犬", ""),
        ("?!", ""),
    ],
)
def test_sentences(text, graph):
    assert " & ".join(map(shown, parse_sentence(text, OBJECTS, {"ride", "on"}).things)) == graph


@pytest.mark.parametrize(
    ("text", "affirmed"),
    [
        ("a dog but no cat", "a dog"),
        ("a street without cars at night", "a street at night"),
        ("no people", ""),
        ("find photos of a red car", "a red car"),
        ("Ein Hund ohne Leine", "ein hund ohne leine"),
    ],
)
def test_the_picture_is_not_compared_with_what_is_negated(text, affirmed):
    assert parse_sentence(text).text == affirmed


WORDS = sorted(
    {"dog", "man", "red", "holding", "ridden", "wears", "3", "0", "2+", "or", "but", "of", "photos"}
    | {"with", "by", "²"}
    | {"nobody", "something", "it", "to", "left of", "on the left", "at least", "several", "two", "a", "the"}
    | lexicon.NEGATIONS | lexicon.RELATIVES | lexicon.AND | {",", ".", "is", "while", "very", "person", "hat"}
)  # fmt: skip
word_salads = st.lists(st.sampled_from(WORDS), min_size=1, max_size=14).map(" ".join)


@settings(max_examples=1500)
@given(word_salads | st.text())
def test_any_text_gives_a_tree_of_its_own_words(text):
    for root in parse_sentence(text, OBJECTS).things:
        things = list(root.things())
        assert things.count(root) == 1
        assert all(
            word in text.lower() or word in ("person", "object", "and") or not text.isascii()
            for one in things
            for word in one.words
        )
