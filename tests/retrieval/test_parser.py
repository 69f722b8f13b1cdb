import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgplatform.retrieval.parser import parse
from sgplatform.retrieval.pattern import PatternError
from sgplatform.retrieval.stored_names import StoredNames

VOCABULARY = StoredNames(
    {
        "object": [
            *("person", "horse", "car", "tree", "traffic light", "light", "glass", "glasses", "bus", "shelf"),
            *("t-shirt", "board", "cutting board", "für", "man's hat"),
        ],
        "predicate": [
            *("ride", "on", "on the top of", "in the front of", "next to"),
            *("sit on", "carry", "has", "wearing", "use"),
        ],
        "attribute": ["red", "traffic", "light blue", "light", "blue", "2"],
    }
)


def spelled(text):
    """The pattern with its stored names in brackets."""

    def clause(one):
        def noun(variable):
            count = f"{variable.count}{'' if variable.exactly else '+'} " if variable.counted else ""
            adjectives = "".join(
                f"[{'/'.join(names)}]" for owner, names in one.attributes if owner == variable
            )
            return f"{count}{adjectives}[{variable.name.partition('@')[0]}]"

        for subject, predicates, target in one.relations:
            return f"{noun(subject)}[{'/'.join(predicates or '*')}]{noun(target)}"
        return noun(one.variables[0])

    pattern = parse(text, VOCABULARY)
    return ", ".join([*map(clause, pattern.clauses), *(f"not {clause(one)}" for one in pattern.exclusions)])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("person ride horse, horse on car", "[person][ride][horse], [horse][on][car]"),
        ("  The PEOPLE are riding a   horse ", "[person][ride][horse]"),
        ("red car next to tree", "[red][car][next to][tree]"),
        ("traffic light in the front of bus", "[traffic light][in the front of][bus]"),
        ("cars in front of the buses", "[car][in the front of][bus]"),
        ("glass on top of shelves", "[glass][on the top of][shelf]"),
        (
            "person wears glasses, and person carries glass",
            "[person][wearing][glasses], [person][carry][glass]",
        ),
        ("person sitting on the horse", "[person][sit on][horse]"),
        (
            "person using T shirts, person have cutting board",
            "[person][use][t-shirt], [person][has][cutting board]",
        ),
        ('"traffic" "light"', "[traffic][light]"),
        ("'light' blue car, light blue bus", "[light][blue][car], [light blue][bus]"),
        ("person#1 next_to people#2", "[person][next to][person#2]"),
        ("* * *#1, red *#1", "[*][*][*#1], [red][*#1]"),
        ("3+ person, person ride horse", "3+ [person], 3+ [person][ride][horse]"),
        ("2 horses; three people", "2 [horse], 3 [person]"),
        ('"2" horse', "[2][horse]"),
        ("no tree, FÜR on man's hat", "[für][on][man's hat], not [tree]"),
        ("horse, not 3+ person", "[horse], not 3+ [person]"),
    ],
)
def test_readings(text, expected):
    assert spelled(text) == expected


def test_each_star_is_its_own_object_unless_numbered():
    assert len(parse("* on car, * on bus", VOCABULARY).required.variables) == 4
    assert len(parse("*#1 on car, *#1 on bus", VOCABULARY).required.variables) == 3


@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        ("person ride hores", "hores", "no stored object is called 'hores'. Nearest: horse"),
        ("person rid horse", "rid", "no stored predicate is called 'rid'. Nearest: ride"),
        ("rde car on tree", "rde", "no stored attribute is called 'rde'. Nearest: red"),
        ("person ride horse,, car", ",", "a clause is missing"),
        ("person ride horse,", "", "expected a clause"),
        ("", "", "expected a clause"),
        ("person ride", "person ride", "a clause is an object, or"),
        ("person ride horse on car", "person ride horse on car", "commas join clauses"),
        ('person ride "horse', '"horse', "quotes must come in pairs"),
        ("person# ride horse", "person#", "a number after it"),
        ("person not ride horse", "not", "goes before a whole clause"),
        ("person ride horse or car", "or", "has no 'or'"),
        ("women on horse", "women", "Nearest: person"),
        ("car on red", "red", "It is stored as an attribute"),
        ("car, not", "not", "needs a clause after it"),
        ("0+ person", "0+", "use 'not'"),
        ("2+ person ride 2+ horse", "2+ person ride 2+ horse", "only one object of a clause"),
        ("2+ person, 3+ person", "3+", "another count"),
        ("2+ person, 3+ *", "3+", "the same class"),
        ("horse, not 2+ person ride horse", "2+", "a count fits only"),
        ("car," * 8 + "bus", "bus", "8 clauses"),
        ("* * *, " * 4 + "car", "car", "8 objects"),
        ("red " * 8 + "blue car", "blue", "8 attributes"),
        ("car " * 10_000, " ", "500 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_errors_point_at_the_place(text, place, message):
    with pytest.raises(PatternError, match=message.replace(".", r"\.")) as error:
        parse(text, VOCABULARY)
    if place != " ":
        assert text[error.value.start : error.value.end] == place
    assert str(error.value).splitlines()[-1].index("^") == error.value.start + 2


def test_an_ambiguous_clause_asks_for_quotes():
    vocabulary = StoredNames({"object": ["car", "car park", "tree"], "predicate": ["park behind", "behind"]})
    with pytest.raises(PatternError, match="use quotes") as error:
        parse("car park behind tree", vocabulary)
    assert '"car park" "behind" "tree"' in str(error.value)
    assert parse('car "park behind" tree', vocabulary).required.relations[0].predicates == ("park behind",)


@given(st.lists(st.sampled_from(["person", "the", "on", "red", "not", *"*,\"#2+'\\\n   "])))
def test_any_text_is_a_pattern_or_an_error_with_a_place(pieces):
    text = "".join(pieces)
    try:
        pattern = parse(text, VOCABULARY)
    except PatternError as error:
        assert 0 <= error.start <= error.end <= len(text)
    else:
        assert pattern.clauses or pattern.exclusions
