"""The fixed sentences in which the model states what it knows."""

from tools.mini_k3.facts import PLANETS, Country, Element, Facts
from tools.mini_k3.phrasing import listing, read_sections, upper_first

ORDINALS = "first second third fourth fifth sixth seventh eighth".split()
TOPICS = "capitals, planets, elements, simple words or small sums"
SELF = (
    "a miniature demo model with the same architecture as Kimi K3. "
    "I am not K3 itself, and I know very little."
)
PASSAGES = {topics: text for topics, (text,) in read_sections("passages.txt").items()}


def country_text(facts: Facts, country: Country) -> str:
    second, third, *_ = (c for c in facts.countries if c.region == country.region and c != country)
    return (
        f"{upper_first(country.name)} is a country in {country.region}. Another country in that "
        f"part of the world is {second.name}, whose capital is {second.capital}. A third is "
        f"{third.name}, and its capital is {third.capital}."
    )


def element_text(element: Element) -> str:
    protons = "one proton" if element.number == 1 else f"{element.number} protons"
    return (
        f"{element.name.title()} is the chemical element with the symbol {element.symbol}. "
        f"Each of its atoms has {protons}."
    )


def planet_ordinal(planet: str) -> str:
    return ORDINALS[list(PLANETS).index(planet)]


def planet_text(planet: str) -> str:
    return f"{planet} is the {planet_ordinal(planet)} planet from the Sun. {PLANETS[planet][0]}"


def moons_text(planet: str) -> str:
    moons = PLANETS[planet][1].split(", ")
    match planet:
        case "Mercury" | "Venus":
            return f"{planet} has no moons."
        case "Earth":
            return "Earth has one moon, which we call the Moon."
        case "Mars":
            return f"Mars has two moons, {listing(moons)}."
    return f"{planet} has many moons, including {listing(moons)}. The largest is {moons[0]}."
