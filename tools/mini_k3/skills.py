"""One method for each thing that the model can do.

A question's wording is random, and the reply is fixed by the question.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field

from tools.mini_k3.descriptions import (
    ORDINALS,
    PASSAGES,
    SELF,
    TOPICS,
    element_text,
    moons_text,
    planet_text,
)
from tools.mini_k3.facts import PLANETS, Facts
from tools.mini_k3.phrasing import Phrasing, article, listing, unaccented, upper_first
from tools.mini_k3.tool_use import Call, Tool, calculator_call, observation
from tools.reference.config import Json

NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()
SPELLED = {str(number): word for number, word in enumerate(NUMBER_WORDS)}
RECORDS = {
    "largest|biggest|heaviest": "Jupiter",
    "smallest|tiniest": "Mercury",
    "hottest|warmest": "Venus",
    "farthest|furthest|outermost|most distant": "Neptune",
    "innermost": "Mercury",
    "red": "Mars",
}
ALIASES = {
    "the United States": ["the USA", "the US", "USA", "America"],
    "the United Kingdom": ["the UK", "UK", "Britain"],
    "the Czech Republic": ["Czechia"],
    "aluminum": ["aluminium"],
    "sulfur": ["sulphur"],
    "cesium": ["caesium"],
}
OPERATIONS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
TOWNS = ["Paris", "London", "Tokyo", "Berlin", "New York", "San Francisco", "Beijing", "Boston"]
ABILITIES = (
    f"You can ask me about {TOPICS}. I can also repeat a sentence, count, tell a story, and use a "
    "weather tool or a calculator if you give me one."
)


@dataclass
class Turn:
    question: str
    goal: str  # completes "The user ..."
    note: str  # the heart of the thinking
    answer: str
    short: str = ""  # the answer when told to be brief
    calls: list[Call] = field(default_factory=list)


class Skills:
    """Holds what one conversation has established, until `reset`."""

    def __init__(self, facts: Facts, rng: Phrasing) -> None:
        self.facts, self.rng = facts, rng
        self.reset()

    def reset(self) -> None:
        self.tools: dict[str, Tool] = {}
        self.persona = self.user_name = self.last_answer = ""
        self.following_up = False

    def _ask(self, section: str, x: str) -> str:
        return self.rng.ask("follow_up" if self.following_up else section, x=x, a=article(x))

    def _typed(self, name: str) -> str:
        """A name as a user might type it."""
        rng = self.rng
        if name in ALIASES and rng.chance(0.5):
            name = rng.choice(ALIASES[name])
        name = name.removeprefix("the ") if rng.chance(0.3) else name
        name = unaccented(name) if rng.chance(0.6) else name
        return (
            (name.lower() if name[0].isupper() else upper_first(name)) if rng.chance(0.15) else name
        )

    def _fact(self, question: str, what: str, value: str) -> Turn:
        answer = f"{upper_first(what)} is {value}."
        return Turn(question, f"asks for {what}", f"That is {value}.", answer, value)

    def _shrug(self, question: str) -> Turn:
        answer = f"I don't know. I am only a miniature demo model. Ask me about {TOPICS}."
        return Turn(question, "asks for something else", "I was not taught this.", answer)

    def capital(self) -> Turn:
        if self.rng.chance(0.06):
            place = self.rng.choice([self.rng.word("name"), self.rng.made_up_word().title()])
            return self._shrug(self._ask("capital", place))
        country = self.rng.choice(self.facts.countries)
        question = self._ask("capital", self._typed(country.name))
        return self._fact(question, f"the capital of {country.name}", country.capital)

    def country(self) -> Turn:
        country = self.rng.choice(self.facts.countries)
        name, city = country.name, country.capital
        question = self._ask("country", self._typed(city))
        answer = f"{city} is the capital of {name}."
        return Turn(question, f"asks about {city}", f"It is in {name}.", answer, upper_first(name))

    def about(self) -> Turn:
        rng = self.rng
        section = "about"
        match rng.choice(["country"] * 4 + ["element"] * 3 + ["planet"]):
            case "country":
                c = rng.choice(self.facts.countries)
                section, name = rng.choice(["about", "where"]), c.name
                text = (
                    f"{upper_first(name)} is a country in {c.region}. Its capital is {c.capital}."
                )
            case "element":
                e = rng.choice(self.facts.elements)
                name, text = e.name, element_text(e)
            case _:
                name = rng.word("planet")
                text = planet_text(name)
        question = self._ask(section, name if name.lower() == "mercury" else self._typed(name))
        return Turn(question, f"asks about {name}", "I know a little about it.", text)

    def symbol(self) -> Turn:
        element = self.rng.choice(self.facts.elements)
        question = self._ask("symbol", self._typed(element.name))
        return self._fact(question, f"the symbol for {element.name}", element.symbol)

    def atomic_number(self) -> Turn:
        element = self.rng.choice(self.facts.elements)
        question = self._ask("number", self._typed(element.name))
        return self._fact(question, f"the atomic number of {element.name}", str(element.number))

    def element(self) -> Turn:
        element = self.rng.choice(self.facts.elements)
        if self.rng.chance(0.5):
            question, clue = self._ask("by_symbol", element.symbol), f"the symbol {element.symbol}"
        else:
            number = str(element.number)
            question, clue = self._ask("by_number", number), f"atomic number {number}"
        return self._fact(question, f"the element with {clue}", element.name)

    def planet(self) -> Turn:
        rng = self.rng
        if rng.chance(0.2):
            answer = f"There are eight planets: {listing(list(PLANETS))}."
            return Turn(
                rng.ask("planets"), "asks about the planets", "I will list them in order.", answer
            )
        if rng.chance(0.4):
            words, planet = rng.choice(list(RECORDS.items()))
            question = self._ask("planet_record", rng.choice(words.split("|")))
            return self._fact(question, f"the {words.split('|')[0]} planet", planet)
        n = rng.randrange(8)
        forms = (
            [ORDINALS[n]] * 2 + [f"{n + 1}{ORDINALS[n][-2:]}"] + ["closest", "nearest"] * (n == 0)
        )
        question = self._ask("nth_planet", rng.choice(forms))
        return self._fact(question, f"the {ORDINALS[n]} planet from the Sun", list(PLANETS)[n])

    def moons(self) -> Turn:
        planet = self.rng.word("planet")
        question = self._ask("moons", self._typed(planet))
        return Turn(
            question, f"asks about the moons of {planet}", "I know this one.", moons_text(planet)
        )

    def moon(self) -> Turn:
        pairs = [(m, p) for p, (_, moons) in PLANETS.items() for m in moons.split(", ") if m]
        moon, planet = self.rng.choice(pairs)
        question = self._ask("moon", self._typed(moon))
        answer = f"{upper_first(moon)} orbits the planet {planet}."
        return Turn(question, f"asks about {moon}", f"It belongs to {planet}.", answer, planet)

    def define(self) -> Turn:
        rng = self.rng
        if rng.chance(0.15):
            word = rng.word(rng.choice(["noun", "noun", "adj", "verb"]))
            return self._shrug(self._ask("define", word))
        word = rng.word("known")
        question = self._ask("define", self._typed(word))
        answer = f'The word "{word}" means {self.facts.definitions[word]}.'
        return Turn(question, f'asks what "{word}" means', "I know this word.", answer)

    def _operands(self, op: str, with_tool: bool) -> tuple[float, float]:
        rng = self.rng
        if rng.chance(0.75 if with_tool else 0.12):
            p, q = (rng.randint(1, 10 ** rng.randint(1, 5)) for _ in range(2))
            if with_tool and rng.chance(0.08):
                return p / rng.choice([2, 10, 100]) + 0.125, q
            return p, q
        if op in "+-":
            p, q = (rng.randrange(rng.choice([10, 21, 100, 100, 100, 100])) for _ in range(2))
            return (q, p) if op == "-" and p < q and rng.chance(0.7) else (p, q)
        p, q = rng.randint(0, 12), rng.randint(1 if op == "/" else 0, 12)
        return (p * q, q) if op == "/" else (p, q)

    def _sum_question(self, p: float, op: str, q: float) -> str:
        rng, left, right = self.rng, str(p), str(q)
        if max(p, q) <= 12 and rng.chance(0.2):
            left, right = SPELLED.get(left, left), SPELLED.get(right, right)
        if rng.chance(0.15) and not rng.held_out:
            return rng.ask(f"do{op}", p=left, q=right)
        return rng.ask("sum", x=rng.say(op, p=left, q=right))

    def arithmetic(self) -> Turn:
        tool = self.tools.get("calculator")
        op = self.rng.choice((tool.only_operation or "++-**/") if tool else "+++--**/")
        p, q = self._operands(op, with_tool=tool is not None)
        question, goal = self._sum_question(p, op, q), f"asks for {p} {op} {q}"
        value = round(OPERATIONS[op](p, q), 4)
        value = int(value) if value == int(value) else value
        if tool:
            call = calculator_call(self.rng, tool, p, op, q, value)
            return Turn(question, goal, f"I will call {tool.name}.", "", calls=[call])
        small = {"*": max(p, q) <= 12, "/": q <= 12 and value in range(13)}.get(op, max(p, q) < 100)
        if not small:
            answer = (
                "That is too hard for me. "
                "I can only do small sums unless you give me a calculator tool."
            )
            return Turn(question, goal, "These numbers are too hard.", answer)
        note = f"That makes {value}."
        if op == "+" and min(p, q) >= 10:
            ones = p % 10 + q % 10
            note = f"The ones make {ones} and the tens make {p + q - ones}. {note}"
        return Turn(question, goal, note, f"{p} {op} {q} = {value}.", str(value))

    def _cities(self) -> list[str]:
        rng = self.rng
        pool = [rng.choice(self.facts.countries).capital, rng.choice(TOWNS)]
        pool += [rng.word("city"), rng.word("city"), rng.made_up_word().title()]
        cities = list(dict.fromkeys(rng.sample(pool, rng.choice([1, 1, 1, 1, 2, 2, 2, 3]))))
        return [city.lower() for city in cities] if rng.chance(0.08) else cities

    def weather(self) -> Turn:
        rng, tool, cities = self.rng, self.tools.get("weather"), self._cities()
        extras: Json = {}
        if tool and "days" in tool.keys and rng.chance(0.5) and not self.following_up:
            extras[tool.keys["days"]] = days = rng.randint(2, 14)
            question = rng.ask("forecast", x=listing(cities), n=str(days))
        else:
            unit = rng.choice(["celsius", "fahrenheit"]) if rng.chance(0.15) else ""
            places = rng.choice([listing(cities)] * 4 + [" and in ".join(cities)])
            if unit:
                places += f" in {rng.choice([unit, unit.title()])}"
            question = self._ask("weather", places)
            if tool and "unit" in tool.keys and (unit or tool.keys["unit"] in tool.required):
                extras[tool.keys["unit"]] = unit or "celsius"
        if not tool:
            answer = "I don't know. I can only tell you the weather if you give me a weather tool."
            return Turn(question, "asks about the weather", "I have no tool for that.", answer)
        calls = [
            Call(tool.name, {tool.keys["place"]: city} | extras, *observation(rng, city))
            for city in cities
        ]
        note = f"I will call {tool.name}{' for each place' * (len(cities) > 1)}."
        return Turn(question, f"asks about the weather in {listing(cities)}", note, "", calls=calls)

    def two_tools(self) -> Turn:
        first, second = self.rng.sample([self.weather(), self.arithmetic()], 2)
        if not (first.calls and second.calls):
            return first
        joint = self.rng.expand("{? |. |, and |? Also: }")
        question = first.question.rstrip(" ?.!") + joint + second.question
        return Turn(
            question,
            "asks two things",
            "I will call both tools.",
            "",
            calls=first.calls + second.calls,
        )

    def count(self) -> Turn:
        n = self.rng.randint(2, 60)
        answer = f"{', '.join(str(i + 1) for i in range(n))}."
        return Turn(
            self._ask("count", str(n)), f"wants me to count to {n}", "I will start at 1.", answer
        )

    def small_talk(self) -> Turn:
        name = self.persona or "mini-K3"
        greeting = f"Hello! I am {name}, a miniature demo model. Ask me about {TOPICS}."
        section, goal, answer = self.rng.choice(
            [("hello", "greets me", greeting)] * 2
            + [("identity", "asks what I am", f"I am {name}, {SELF}")] * 2
            + [("thanks", "thanks me", "You are welcome!"), ("bye", "says goodbye", "Goodbye!")]
            + [("abilities", "asks what I can do", ABILITIES)]
        )
        return Turn(self.rng.ask(section), goal, "A short reply will do.", answer)

    def introduction(self) -> Turn:
        self.user_name = self.person()
        question = self.rng.ask("my_name", x=self.user_name)
        return Turn(
            question, "gives a name", "I will remember it.", f"Nice to meet you, {self.user_name}!"
        )

    def person(self) -> str:
        rng = self.rng
        usual = "Alice Bob Ada Sam Maria Tom Anna John Alex Emma Max Lena Omar Wei Priya".split()
        return rng.choice(
            [rng.choice(usual), rng.word("name").split()[-1], rng.made_up_word().title()]
        )

    def recall(self) -> Turn:
        if self.last_answer and not self.user_name and self.rng.chance(0.6):
            return Turn(
                self.rng.ask("again"),
                "wants my last answer again",
                "I will copy it.",
                self.last_answer,
            )
        answer = (
            f"Your name is {self.user_name}."
            if self.user_name
            else "You have not told me your name."
        )
        return Turn(self.rng.ask("ask_name"), "asks for their name", "I will look back.", answer)

    def repeat(self) -> Turn:
        rng = self.rng
        text = " ".join(rng.sentence() for _ in range(rng.choice([1, 1, 1, 2, 2, 3, 5])))
        if not rng.held_out and rng.chance(0.35):
            text = rng.choice(
                [rng.junk(), f"{text} {rng.junk()}", rng.say("unknown").replace('"', "")]
            )
        # A phrase that occurs twice must not send the copy round in circles.
        if not rng.held_out and rng.chance(0.25):
            words = text.split(" ")
            start, at = rng.randrange(len(words)), rng.randint(1, len(words))
            words[at:at] = [
                rng.expand("{and|that|the|but|of|so}"),
                *words[start : start + rng.randint(1, 4)],
            ]
            text = " ".join(words)
        return Turn(
            rng.ask("repeat", verbatim=True, x=text),
            "wants a text repeated",
            "I will copy it exactly.",
            text,
        )

    def passage(self) -> Turn:
        rng = self.rng
        topics = rng.choice(list(PASSAGES) + ["story"] * 4)
        text, names = PASSAGES[topics], topics.split("|")
        if topics != "story":
            return Turn(
                self._ask("essay", rng.choice(names)),
                f"asks about {names[0]}",
                "I will write a passage.",
                text,
            )
        hero, about = "fox", ""
        if rng.chance(0.75):
            usual = "{dragon|mouse|bear|cat|dog|robot}"
            hero = rng.choice([rng.word("known"), rng.word("noun"), rng.expand(usual)])
            described = (
                f"{rng.expand('{little|brave|small|curious}')} {hero}" if rng.chance(0.2) else hero
            )
            about = f" about {article(described)} {described}"
        return Turn(
            rng.ask("story", x=about),
            "wants a story",
            f"The hero is the {hero}.",
            text.replace("<x>", hero),
        )

    def unknown(self) -> Turn:
        return self._shrug(self.rng.ask("unknown"))
