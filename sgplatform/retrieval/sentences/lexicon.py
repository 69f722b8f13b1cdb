"""The English that the sentence parser knows. Any other word is taken for a noun or an adjective."""

from sgplatform.text.synonyms import names_a_being
from sgplatform.text.word_forms import NUMBER_WORDS, base_forms


def _words(text: str) -> frozenset[str]:
    return frozenset(word.replace("_", " ") for word in text.split())


NUMBERS = NUMBER_WORDS | {"ten": 10, "eleven": 11, "twelve": 12, "a dozen": 12, "fifteen": 15, "twenty": 20}
NUMBERS |= {"both": 2, "a couple of": 2, "a single": 1, "thirteen": 13, "fourteen": 14, "zero": 0}
LEAST_MORE = {"at least": 0, "more than": 1, "over": 1, "no fewer than": 0, "no less than": 0}
MOST_LESS = {"at most": 0, "up to": 0, "no more than": 0, "fewer than": 1, "less than": 1}
EXACTLY = _words("exactly only just")
SEVERAL = _words(
    """several many multiple a_few lots_of a_lot_of a_group_of group_of groups_of a_crowd_of crowd_of
    a_herd_of herd_of a_flock_of flock_of a_bunch_of bunch_of a_row_of row_of a_line_of a_team_of a_number_of
    numerous"""
)
DETERMINERS = _words(
    "a an the some any another other his her its their my our your this these those each every a_pair_of"
)
SOMETHING = _words("something anything stuff")
NOTHING = {"nothing": "", "nobody": "person", "no one": "person"}
SOMEONE = _words("someone somebody anyone anybody")
PRONOUNS = _words(
    "it him them he she they himself herself itself themselves each_other one_another me us you i we"
)
AUXILIARIES = _words("is are was were be been being does do did")
RELATIVES = _words("who that which")
NEW_STATEMENT = _words(", ; . : while whilst as where when whereas")
AND = _words("and & + plus as_well_as")
NEGATIONS = _words("no not never without neither nor except except_for excluding minus")
ADVERBS = _words(
    """very really also too together quite just still here there currently slightly almost partly partially
    happily quickly slowly carefully closely directly right_now please either all else outdoors indoors"""
)
REQUESTS = _words(
    """show_me show find_me find search_for look_for looking_for give_me get_me i_want i_need list there_is
    there_are"""
)
PICTURES = _words("photo picture image pic shot photograph scene snapshot closeup close-up view")

POSITIONS = {
    f"{before}{side}{after} of": f"@{side}"
    for side in ("left", "right")
    for before in ("", "to the ", "on the ", "at the ", "to ")
    for after in ("", " side", " hand side")
} | {
    words: position
    for position, some in {
        "@above": "above over higher_than",
        "@below": "below under beneath underneath lower_than",
        "@inside": "inside inside_of within",
        "@around": "around surrounding containing",
        "@near": "near near_to next_to beside besides close_to alongside adjacent_to",
        "@far": "far_from far_away_from",
        "@larger": "larger_than bigger_than",
        "@smaller": "smaller_than",
    }.items()
    for words in _words(some)
}
SIDES = {
    f"{before} the {side}{after}": side
    for side in ("left", "right", "top", "bottom", "middle", "center", "centre")
    for before in ("on", "to", "at", "in")
    for after in ("", " side", *(f"{also} of the {one}" for also in ("", " side") for one in PICTURES))
}
"""Places in the picture."""
PREPOSITIONS = frozenset(POSITIONS) | _words(
    """on in at by with of to from into onto through across along against behind between among amongst toward
    towards past up down off out outside upon atop for during after before beyond about like amid away via
    in_front_of in_the_front_of on_top_of on_the_top_of out_of outside_of off_of in_the_middle_of away_from
    on_the_side_of at_the_edge_of on_the_edge_of in_back_of ahead_of full_of"""
)
VERBS = _words(
    """wear hold sit stand ride eat carry have walk run jump play look lie lay sleep throw catch hit kick read
    climb swim fly drive pull push feed hang lean talk smile laugh wait chase follow hug kiss touch use take
    make go get give put cut reach kneel crouch leap perform prepare contain graze chew bite lick sniff pour
    write sing stare gaze splash wade hike lift grab pose enjoy try attempt surround see hide sell serve teach
    meet say speak listen help fight wash crawl dig pick float bend"""
)
TRANSITIVE = _words("wear hold ride eat carry have throw catch kick pull push feed use")
NOUNS_OR_VERBS = _words(
    """park train watch ski surf skate drink cook cross swing slide point rest face cover paint dance race
    fish bike work dress pet row paddle roll fall land wave shop brush type stop line load turn board block
    tow skateboard snowboard pass move blow dive shoot toss balance travel open close attach show lead grow"""
)
"""They count as verbs only where nothing else fits: "train tracks", but "a man watches a game"."""
NOUNS_IN_ING = _words(
    """building ceiling painting drawing railing clothing wedding morning evening king ring wing swing spring
    string thing sibling awning icing frosting topping stuffing pudding dumpling lightning earring legging
    stocking sling seedling duckling bedding siding landing crossing opening clearing lighting scaffolding
    living_room dining_room dining_table swimming_pool parking_lot parking_meter cutting_board shopping_cart
    bathing_suit fishing_pole fishing_rod frying_pan washing_machine steering_wheel sleeping_bag walking_stick
    shopping_bag swimming_trunks climbing_wall rocking_chair sewing_machine"""
)
COLOURS = _words(
    """red orange yellow green blue purple pink brown black white gray grey tan beige gold silver maroon navy
    khaki"""
)
ADJECTIVES = COLOURS | _words(
    """big small large little tiny huge tall short long young old older younger elderly new dark light bright
    colorful colourful wooden metal plastic striped plaid blond blonde wet dry empty open closed snowy grassy
    sandy rocky sunny cloudy busy happy furry fluffy shirtless bald cute dirty clean round square"""
)
CLOTHES = _words(
    """shirt t-shirt tshirt jacket coat dress suit skirt pants trousers jeans shorts hat cap helmet glasses
    sunglasses tie scarf sweater hoodie sweatshirt vest uniform jersey shoe boot glove costume bikini wetsuit
    swimsuit top blouse apron outfit"""
)
PORTIONS = _words("piece slice body pile stack set patch bit kind type sort pair")
_PARTICIPLES = _words(
    "held worn ridden eaten driven thrown caught fed hit cut led taken flown hung seen taught"
)
FOREIGN = _words(
    """ein eine einem einen einer der das und mit auf im am zwei ohne un une le les des du avec sur dans et
    deux sans una el los las con en y dos del la de um uma com na em il di che della sul een het op van och
    med på"""
)
"""Common words of other languages. A sentence with more of these than of English ones is not parsed."""


def is_form_of(word: str, words: frozenset[str]) -> bool:
    return not base_forms(word).isdisjoint(words)


def is_animate(words: list[str]) -> bool:
    return bool(words) and names_a_being(words[-1])


def is_participle(word: str) -> bool:
    """Or a past tense. "bed", "sled" and "speed" are neither."""
    return word in _PARTICIPLES or (word.endswith("ed") and len(word) > 4 and not word.endswith("eed"))
