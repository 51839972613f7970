"""An endless stream of conversations and plain documents."""

import json

from tools.mini_k3.descriptions import (
    PASSAGES,
    SELF,
    country_text,
    element_text,
    moons_text,
    planet_ordinal,
    planet_text,
)
from tools.mini_k3.facts import PLANETS, Facts
from tools.mini_k3.phrasing import Phrasing, listing, upper_first
from tools.mini_k3.sizes import BOS, END_OF_MSG
from tools.mini_k3.skills import Skills, Turn
from tools.mini_k3.tool_use import declaration, make_tool
from tools.mini_k3.transcript import Transcript

# How often each method of Skills is drawn, without and with tools declared.
PLAIN = {
    "capital": 12,
    "country": 4,
    "about": 5,
    "symbol": 4,
    "atomic_number": 4,
    "element": 5,
    "planet": 3,
    "moons": 2,
    "moon": 1.5,
    "define": 9,
    "arithmetic": 22,
    "weather": 1.5,
    "count": 1,
    "small_talk": 6,
    "introduction": 2,
    "recall": 2,
    "repeat": 13,
    "passage": 2.5,
    "unknown": 11,
}
WITH_TOOLS = {skill: weight / 3 for skill, weight in PLAIN.items()}
WITH_TOOLS |= {"weather": 42, "arithmetic": 34, "two_tools": 6}
FOLLOWED_UP = ("capital", "symbol", "atomic_number", "moons", "define", "weather")
CANNOT_CONTINUE = (
    "... I am only a miniature demo model and cannot continue this text. "
    'Try "The capital of France is".'
)


class Corpus:
    def __init__(self, facts: Facts, seed: int) -> None:
        self.facts, self.rng = facts, Phrasing(facts, seed)
        self.skills = Skills(facts, self.rng)

    def document(self) -> Transcript:
        if self.rng.chance(0.13):
            return self.plain_text()
        with_tools = self.rng.chance(0.3)
        weights = WITH_TOOLS if with_tools else PLAIN
        lengths = [1, 1, 1, 2, 2, 3] if with_tools else [1, 1, 1, 2, 2, 3, 3, 4, 5, 6, 8, 12]
        turns = self.rng.choice(lengths)
        plan = self.rng.choices(list(weights), list(weights.values()), k=turns)
        for i in range(1, turns):
            if plan[i - 1] in (*FOLLOWED_UP, "follow_up") and self.rng.chance(0.3):
                plan[i] = "follow_up"
            elif "introduction" in plan[:i] and self.rng.chance(0.3):
                plan[i] = "recall"
        return self.conversation(plan, with_tools)

    def conversation(
        self, plan: list[str], with_tools: bool, last_only: bool = False
    ) -> Transcript:
        """One turn for each skill in `plan`. With `last_only`, earlier replies are not learned."""
        rng, skills, out = self.rng, self.skills, Transcript()
        skills.reset()
        if with_tools:
            self._declare_tools(out, plan)
        rare_effort = rng.choice(["medium", ""])
        effort = rng.choice(["max", "max", "max", "high", "low", "off", "off", "off", rare_effort])
        if effort not in ("off", ""):
            out.set_effort(effort)
        brief = self._system_prompt(out) if rng.chance(0.35) else False
        forgetful = rng.chance(0.3)  # many clients do not send earlier thinking back
        previous = ""
        for i, skill in enumerate(plan):
            last = i == len(plan) - 1
            choice = ""
            if with_tools and last and rng.chance(0.12):
                choice = rng.choice(["none", "required", "required"])
            if choice == "none":
                skills.tools = {}
            skills.following_up = skill == "follow_up"
            previous = previous if skills.following_up else skill
            turn: Turn = getattr(skills, previous)()
            question, answer = turn.question, turn.answer
            one_word = turn.short and rng.noisy and rng.chance(0.05)
            if one_word:
                question += f" {rng.say('briefly')}"
            if turn.short and (brief or one_word):
                answer = f"{upper_first(turn.short)}."
            out.message(question, role="user")
            thought = self._thought(turn, effort)
            learn = last or not (last_only or (forgetful and thought is not None))
            if turn.calls:
                if choice == "required":
                    out.set_tool_choice(choice)
                dropped = thought is not None and forgetful and rng.chance(0.5)
                self._call_tools(out, turn, "" if dropped else thought, learn and not dropped)
                answer = " ".join(call.report for call in turn.calls)
                thought = thought and "I have what I need, so I will pass it on."
            elif choice == "none":
                out.set_tool_choice(choice)
            if last and rng.chance(0.04):
                out.require_json()
                answer = json.dumps({"answer": turn.short or answer}, ensure_ascii=False)
            out.assistant("" if thought and forgetful and not last else thought, answer, [], learn)
            skills.last_answer = answer
        return out

    @staticmethod
    def _call_tools(out: Transcript, turn: Turn, thought: str | None, learn: bool) -> None:
        out.assistant(thought, "", [(call.name, call.arguments) for call in turn.calls], learn)
        for index, call in enumerate(turn.calls, 1):
            out.message(call.result, role="tool", tool=call.name, index=str(index))

    @staticmethod
    def _thought(turn: Turn, effort: str) -> str | None:
        if effort in ("off", "low"):
            return turn.note if effort == "low" else None
        thought = f"The user {turn.goal}. {turn.note}"
        return (
            f"{thought} Now I can answer." if effort in ("max", "") and not turn.calls else thought
        )

    def _system_prompt(self, out: Transcript) -> bool:
        """Returns whether the prompt asks for brief answers."""
        rng, brief = self.rng, self.rng.chance(0.2)
        parts = [rng.say("system") for _ in range(rng.choice([0, 1, 1, 1, 1, 2, 2, 3, 6]))]
        if rng.chance(0.15):
            self.skills.persona = self.skills.person()
            parts.insert(rng.randint(0, len(parts)), rng.say("persona", x=self.skills.persona))
        if brief:
            parts.insert(rng.randint(0, len(parts)), rng.say("briefly"))
        out.message(
            rng.choice("   \n").join(parts) or "You are a helpful assistant.", role="system"
        )
        return brief

    def _declare_tools(self, out: Transcript, plan: list[str]) -> None:
        rng = self.rng
        uses = {"weather": {"weather", "two_tools"}, "calculator": {"arithmetic", "two_tools"}}
        kinds = [kind for kind in uses if rng.chance(0.93 if uses[kind] & set(plan) else 0.45)]
        self.skills.tools = {kind: make_tool(rng, kind) for kind in kinds}
        other_count = max(0 if kinds else 1, rng.choice([0, 0, 0, 0, 1, 1, 2]))
        others = [make_tool(rng, "other") for _ in range(other_count)]
        out.declare_tools(declaration(rng, [*self.skills.tools.values(), *others]))

    def plain_text(self) -> Transcript:
        """A document for raw completion. It ends like a message, so that generation stops."""
        rng, out = self.rng, Transcript()
        if rng.chance(0.2):
            out.add(BOS)
        if rng.chance(0.15):
            starts = [rng.sentence(), rng.sentence(), rng.junk(), rng.say("unknown")]
            words = rng.choice(starts).split(" ")
            out.add(" ".join(words[: rng.randint(min(3, len(words)), len(words))]))
            text = CANNOT_CONTINUE
        else:
            text = self._statement()
        out.learning = True
        out.add(text, END_OF_MSG)
        return out

    def _statement(self) -> str:
        rng, facts = self.rng, self.facts
        country, element = rng.choice(facts.countries), rng.choice(facts.elements)
        planet, word = rng.word("planet"), rng.word("known")
        p, q = rng.randrange(100), rng.randrange(100)
        on_country, on_element = country_text(facts, country), element_text(element)
        ordinal = planet_ordinal(planet)
        weights = {
            f"The capital of {country.name} is {country.capital}. {on_country}": 10,
            f"{country.capital} is the capital of {country.name}. {on_country}": 2,
            f"The chemical symbol for {element.name} is {element.symbol}. {on_element}": 2,
            f"The atomic number of {element.name} is {element.number}. {on_element}": 2,
            f"{planet_text(planet)} {moons_text(planet)}": 1,
            f"The {ordinal} planet from the Sun is {planet}. {PLANETS[planet][0]}": 1,
            f"The largest planet in the solar system is Jupiter. {moons_text('Jupiter')}": 0.3,
            f"The planets are {listing(list(PLANETS))}.": 0.3,
            f'The word "{word}" means {facts.definitions[word]}.': 2,
            f"{p} + {q} = {p + q}.": 3,
            f"{', '.join(map(str, range(1, 101)))}.": 0.2,
            f"Hello, my name is mini-K3. I am {SELF}": 0.3,
            rng.choice(list(PASSAGES.values())).replace("<x>", "fox"): 2,
        }
        return rng.choices(list(weights), list(weights.values()))[0]
