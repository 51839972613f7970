"""What the model is taught: facts and text from WordNet 3.0, corrected where it is out of date."""

import re
from dataclasses import dataclass
from pathlib import Path

from tools.mini_k3 import wordnet
from tools.mini_k3.wordnet import INSTANCE_OF, PART_OF, USAGE_NOTE, Synsets

# The countries that are taught. Those with a disputed, split or moving capital are left out.
REGIONS = {
    "western Europe": "France, Belgium, Netherlands, Luxembourg, Ireland, United Kingdom, Monaco",
    "central Europe": "Germany, Austria, Switzerland, Poland, Hungary, Czech Republic, Slovakia, "
    "Slovenia, Liechtenstein",
    "northern Europe": "Sweden, Norway, Denmark, Finland, Iceland, Estonia, Latvia, Lithuania",
    "southern Europe": "Italy, Spain, Portugal, Greece, Malta, Croatia, Serbia, Albania, "
    "North Macedonia",
    "eastern Europe": "Ukraine, Romania, Bulgaria, Belarus, Moldova, Russia",
    "eastern Asia": "Japan, China, South Korea, Mongolia, North Korea",
    "southeastern Asia": "Thailand, Vietnam, Philippines, Malaysia, Cambodia, Laos, Singapore, "
    "Indonesia",
    "southern Asia": "India, Pakistan, Bangladesh, Nepal, Afghanistan, Maldives",
    "central Asia": "Kazakhstan, Uzbekistan, Kyrgyzstan, Tajikistan, Turkmenistan",
    "western Asia": "Turkey, Iran, Iraq, Saudi Arabia, Jordan, Lebanon, Syria, Oman, Qatar, "
    "Bahrain, Kuwait, United Arab Emirates, Armenia, Azerbaijan, Georgia",
    "northern Africa": "Egypt, Morocco, Algeria, Tunisia, Libya, Sudan",
    "western Africa": "Nigeria, Ghana, Senegal, Mali, Niger, Togo, Liberia, Sierra Leone, Guinea, "
    "Gambia, Mauritania",
    "central Africa": "Cameroon, Chad, Gabon, Angola",
    "eastern Africa": "Kenya, Ethiopia, Tanzania, Uganda, Rwanda, Somalia, Eritrea, Madagascar, "
    "Mauritius",
    "southern Africa": "Namibia, Botswana, Zambia, Zimbabwe, Mozambique, Malawi, Lesotho",
    "North America": "Canada, United States, Mexico",
    "Central America": "Costa Rica, Panama, Guatemala, Honduras, Nicaragua, El Salvador",
    "the Caribbean": "Cuba, Jamaica, Haiti, Dominican Republic, Bahamas",
    "South America": "Brazil, Argentina, Chile, Peru, Colombia, Venezuela, Ecuador, Uruguay, "
    "Paraguay, Guyana, Suriname",
    "Oceania": "Australia, New Zealand, Fiji, Papua New Guinea, Samoa, Vanuatu",
}
CAPITAL_CORRECTIONS = {
    "Belgium": "Brussels",
    "Brazil": "Brasília",
    "Cameroon": "Yaoundé",
    "Canada": "Ottawa",
    "Chile": "Santiago",
    "Colombia": "Bogotá",
    "Costa Rica": "San José",
    "Iceland": "Reykjavík",
    "India": "New Delhi",
    "Indonesia": "Jakarta",
    "Iran": "Tehran",
    "Kazakhstan": "Astana",
    "Kuwait": "Kuwait City",
    "Lebanon": "Beirut",
    "Luxembourg": "Luxembourg City",
    "Malaysia": "Kuala Lumpur",
    "Maldives": "Malé",
    "Moldova": "Chisinau",
    "Monaco": "Monaco",
    "Mongolia": "Ulaanbaatar",
    "North Macedonia": "Skopje",
    "Paraguay": "Asunción",
    "Poland": "Warsaw",
    "Syria": "Damascus",
    "Tanzania": "Dodoma",
    "Togo": "Lomé",
    "Turkmenistan": "Ashgabat",
    "Uganda": "Kampala",
    "Ukraine": "Kyiv",
    "United Kingdom": "London",
    "United States": "Washington",
}
NEEDS_ARTICLE = re.compile("United|Republic|Netherlands|Philippines|Bahamas|Maldives|Gambia")
NEWER_ELEMENTS = {
    112: ("copernicium", "Cn"),
    113: ("nihonium", "Nh"),
    114: ("flerovium", "Fl"),
    115: ("moscovium", "Mc"),
    116: ("livermorium", "Lv"),
    117: ("tennessine", "Ts"),
    118: ("oganesson", "Og"),
}

# name: (description, best-known moons), in order from the Sun
PLANETS = {
    "Mercury": ("It is the smallest planet, and its surface is covered with craters.", ""),
    "Venus": ("It is the hottest planet, and it is hidden under thick clouds.", ""),
    "Earth": ("It is the planet we live on, and most of it is covered with water.", "the Moon"),
    "Mars": (
        "It is a small, cold planet, and iron in its dust makes it look red.",
        "Phobos, Deimos",
    ),
    "Jupiter": (
        "It is the largest planet, a giant made mostly of gas.",
        "Ganymede, Callisto, Io, Europa",
    ),
    "Saturn": (
        "It is a giant planet with bright rings made of ice.",
        "Titan, Rhea, Iapetus, Enceladus",
    ),
    "Uranus": (
        "It is a blue-green giant that spins on its side.",
        "Titania, Oberon, Ariel, Miranda",
    ),
    "Neptune": ("It is a cold blue giant with very strong winds.", "Triton, Proteus, Nereid"),
}

# Nouns whose first WordNet sense is the everyday one.
DEFINED = """
airplane alphabet anchor animal ant apple atom autumn bakery balloon basket beach bed bee bicycle
bird blanket boat book bottle brain bread breakfast brick bridge broom butter butterfly calendar
camel camera candle car carrot cat cave chair cheese city clock cloud coffee coin comet compass
computer cup desert desk dictionary dinosaur doctor dog door dream drum eagle egg electricity engine
envelope eye family farm fence fish flag flower fog forest fork fountain fox friend frog fruit
garden glacier glass goat grape gravity guitar harbor hat hill honey horse hospital hotel house ice
insect island key kitchen knife ladder lake lamp language leaf lemon library lighthouse lightning
lion magnet map meadow microscope milk mirror molecule money mountain museum music nest newspaper
night ocean orange orbit oven owl paper park pen pencil penguin piano pillow poem potato rabbit rain
rainbow river road robot rocket roof sand satellite school science sea sheep ship shoe sky snake
snow soap song soup spider spoon star student sugar summer tea teacher telephone telescope tent
thermometer tomato tower toy train tree triangle truck tunnel umbrella valley village violin volcano
wall water waterfall wheel wind window winter wolf wood year zebra zoo
""".split()

# Words that ask for a skill, and so must not turn up in a prompt by chance.
KEYWORDS = "capital weather story symbol moon planet repeat name count say sun".split()

# Free text is only shown as a user's input, or copied back. These subjects are dropped even so.
UNWANTED = re.compile(
    r"sex|erotic|porn|genital|penis|vagin|breast|naked|nude|rap(e|ing|ist)|prostitu|whore|slut"
    r"|bitch|bastard|fuck|shit|piss|\bass\b|damn|obscen|vulgar|offensive|derogat|disparag|slur"
    r"|slang|insult|nigg|negro|\brac(e|ial|is)|jew|nazi|hitler|muslim|islam|arab|christian|gyps"
    r"|\bgay|lesbian|homo|slave|kill|murder|suicid|tortur|terror|bomb|drug|cock|dick|pussy|prick"
    r"|\btits?\b|retard|idiot|stupid|crippl|savage|\bblacks?\b|\bwhites\b|indian|excre|feces"
    r"|urin",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Country:
    name: str  # with "the" where English wants it
    capital: str
    region: str


@dataclass(frozen=True)
class Element:
    name: str
    symbol: str
    number: int


@dataclass(frozen=True)
class Facts:
    countries: list[Country]
    elements: list[Element]
    definitions: dict[str, str]
    sentences: list[str]
    words: dict[str, list[str]]  # by kind: noun, verb, adj, adv, name, city


def _countries(nouns: Synsets) -> list[Country]:
    cities = wordnet.instances(nouns, "national capital")
    capitals = {nouns[to].words[0]: city.words[0] for city in cities for to in city.linked(PART_OF)}
    capitals |= CAPITAL_CORRECTIONS
    return [
        Country(f"the {name}" if NEEDS_ARTICLE.search(name) else name, capitals[name], region)
        for region, names in REGIONS.items()
        for name in names.split(", ")
    ]


def _elements(nouns: Synsets) -> list[Element]:
    found = {}
    for synset in nouns.values():
        if match := re.fullmatch(r"atomic number (\d+)", synset.words[-1]):
            symbol = next(word for word in synset.words if word[0].isupper())
            found[int(match[1])] = Element(synset.words[0], symbol, int(match[1]))
    for number, (name, symbol) in NEWER_ELEMENTS.items():
        found[number] = Element(name, symbol, number)
    return [found[number] for number in sorted(found)]


def _word_pools(
    parts: dict[str, Synsets], common: set[str], taught: set[str]
) -> dict[str, list[str]]:
    """Harmless words to fill templates with, none of which the model has a fact about."""
    avoid = {word.lower() for word in taught}
    for synsets in parts.values():
        for synset in synsets.values():
            if UNWANTED.search(synset.gloss) or synset.linked(USAGE_NOTE):
                avoid |= {word.lower() for word in synset.words if word not in common}

    pools = {
        part: {word for synset in synsets.values() for word in synset.words} & common
        for part, synsets in parts.items()
    }
    nouns = parts["noun"]
    pools["name"] = {synset.words[0] for synset in nouns.values() if synset.linked(INSTANCE_OF)}
    pools["city"] = {
        synset.words[0]
        for kind in ("city", "state capital", "port")
        for synset in wordnet.instances(nouns, kind)
    }
    return {
        kind: sorted(
            word for word in pool if word.lower() not in avoid and not UNWANTED.search(word)
        )
        for kind, pool in pools.items()
    }


def _example_sentences(parts: dict[str, Synsets]) -> list[str]:
    examples = {
        text
        for synsets in parts.values()
        for synset in synsets.values()
        if not UNWANTED.search(synset.gloss)
        for text in re.findall('"(.{15,}?)"', synset.gloss)
    }
    return sorted(text for text in examples if '"' not in text and text[0].isalpha())


def load(folder: Path) -> Facts:
    """`folder` holds WordNet's database."""
    parts = {part: wordnet.read_synsets(folder, part) for part in ("noun", "verb", "adj", "adv")}
    nouns, first_senses = parts["noun"], wordnet.read_first_senses(folder)
    countries, elements = _countries(nouns), _elements(nouns)
    taught = {*KEYWORDS, *DEFINED, *PLANETS}
    taught |= {moon for _, moons in PLANETS.values() for moon in moons.split(", ")}
    taught |= {element.name for element in elements}
    taught |= {country.name.removeprefix("the ") for country in countries}
    return Facts(
        countries=countries,
        elements=elements,
        definitions={word: nouns[first_senses[word]].definition for word in DEFINED},
        sentences=_example_sentences(parts),
        words=_word_pools(parts, wordnet.read_common_words(folder), taught),
    )
