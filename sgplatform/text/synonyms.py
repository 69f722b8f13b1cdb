"""When two labels mean the same: the word lists, and the least cosines of their MiniLM embeddings.

It loads no model. `neighbours` applies the cosines.
"""

from sgplatform.text.word_forms import base_forms

SYNONYM_COSINE = 0.7
"""Without vectors, a sentence search takes the nearest name for a word that is not stored."""
ATTRIBUTE_COSINE = 0.65
"""A label borrows the attributes that were learned for another, as `couch` those of `sofa`."""
SIMILAR_SCENE_COSINE = 0.6
"""A label that no searched scene has is replaced by the nearest."""
LINK_COSINE = 0.5
"""Two categories of the prior graph get a `SIMILAR_TO` edge."""

# The words that scene graph datasets use for COCO's classes.
SAME = {"bicycle": "bike", "cell phone": "phone", "couch": "sofa", "fire hydrant": "hydrant"}
BROADER = {
    "backpack": "bag",
    "dining table": "table",
    "handbag": "bag",
    "potted plant": "plant",
    "sports ball": "ball",
    "teddy bear": "bear",
    "tv": "monitor",
}
_WORDS = SAME | BROADER
_PEOPLE = frozenset(
    {"man", "woman", "child", "kid", "boy", "girl", "guy", "lady", "baby", "human", "pedestrian"}
)
_KINDS = {
    "person": """toddler infant teenager teen adult gentleman male female mother father mom dad son daughter
        bride groom player skier surfer skater skateboarder snowboarder rider cyclist biker bicyclist
        motorcyclist driver passenger worker officer policeman soldier chef spectator viewer runner hiker
        climber swimmer dancer musician singer athlete tourist student teacher doctor nurse umpire batter
        catcher pitcher coach referee vendor customer youth crowd couple family friend""",
    "dog": "puppy pup terrier poodle labrador retriever collie greyhound beagle bulldog husky hound pug",
    "cat": "kitten kitty",
    "horse": "pony foal",
    "cow": "calf bull cattle",
    "sheep": "lamb",
    "bird": "duck goose pigeon seagull gull swan parrot eagle owl",
    "car": "taxi cab suv sedan jeep",
    "truck": "pickup firetruck",
    "train": "tram locomotive",
    "boat": "ship canoe kayak sailboat yacht ferry",
    "bag": "purse",
    "hat": "cap beanie",
    "shirt": "t-shirt tshirt blouse jersey",
    "pants": "jeans",
    "glasses": "sunglasses",
    "shoes": "sneaker boot sandal",
    "building": "house church skyscraper",
    "table": "desk",
    "cup": "mug",
    "ball": "football basketball",
    "animal": "dog cat horse cow sheep bird elephant bear zebra giraffe",
    "vehicle": "car truck bus van motorcycle train",
    "food": "pizza sandwich cake donut broccoli carrot fruit",
    "fruit": "apple banana orange",
    "furniture": "chair table sofa bed desk shelf cabinet",
}
_BROADER_WORDS = {
    **{word: broad for broad, kinds in _KINDS.items() for word in kinds.split()},
    **dict.fromkeys(_PEOPLE - {"human"}, "person"),
    **BROADER,
}
_EQUAL_NAMES = """person/human, bicycle/bike, motorcycle/motorbike, airplane/plane/aeroplane/aircraft/jet,
    cell phone/phone/cellphone/mobile phone/smartphone, couch/sofa, fire hydrant/hydrant, tv/television,
    refrigerator/fridge, donut/doughnut, street/road, pants/trousers, jacket/coat,
    glasses/eyeglasses/spectacles, suitcase/luggage, truck/lorry, car/automobile,
    tennis racket/racket/racquet, baseball bat/bat, tie/necktie, trash can/bin/garbage can/trashcan,
    traffic light/stoplight/traffic signal, remote/remote control, hot dog/hotdog, child/kid, man/guy,
    woman/lady, monitor/screen, grass/lawn, skateboard/skate board, under/below/beneath/underneath,
    above/over, next to/beside/near/by/adjacent to, on/on top of/on the top of/atop,
    in front of/in the front of, in/inside/inside of, hold/carry, has/with, left of/on the left of,
    right of/on the right of, look/look at/watch, big/large, small/little"""
_EQUAL = {
    name: frozenset(names)
    for group in _EQUAL_NAMES.split(",")
    for names in [group.strip().split("/")]
    for name in names
}


def canonical(label: str) -> str:
    """The everyday word for one of COCO's names. Any other label stays as it is."""
    return _WORDS.get(label, label)


def person_synonyms(phrase: str) -> frozenset[str]:
    """`person` for each word for one, and the reverse. Neither spelling nor embeddings bring them near."""
    forms = base_forms(phrase)
    return _PEOPLE if "person" in forms else frozenset({"person"} if forms & _PEOPLE else ())


def equal_names(name: str) -> frozenset[str]:
    """With the name itself."""
    return _EQUAL.get(name, frozenset({name}))


def broader_names(name: str) -> frozenset[str]:
    """`dog` and `animal` for "puppy"."""
    direct = {_BROADER_WORDS[one] for one in equal_names(name) if one in _BROADER_WORDS}
    return frozenset().union(*(equal_names(one) | broader_names(one) for one in direct))


def narrower_names(name: str) -> frozenset[str]:
    """A toy bear is no animal, though a dataset may call it `bear`."""
    narrower = (word for word in _BROADER_WORDS if name in broader_names(word) and word != "teddy bear")
    return frozenset().union(*map(equal_names, narrower))


def names_a_being(word: str) -> bool:
    """A person or an animal."""
    return any({"person", "animal"} & ({form} | broader_names(form)) for form in base_forms(word))
