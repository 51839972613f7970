"""Random wording: expands the templates of phrases.txt and roughens them the way people type."""

import random
import re
import string
import unicodedata
from collections.abc import Callable
from pathlib import Path

from tools.mini_k3.facts import PLANETS, Facts

CHOICE = re.compile(r"\{([^{}]*)\}")
SLOT = re.compile(r"<(\w+)>")
SMALL_WORDS = {"the", "is", "of", "a", "me", "does", "do", "you", "for", "what", "which", "can"}
FILLERS = """
actually again exactly just please really maybe now then also um so even still quickly real that
this which what has have as its it be is was might would could can do does to of for with on in by
at you me I a an the all some any every know wonder wondering tell like want need give find get go
come use used mean called little bit few
""".split()
FOREIGN = """
café naïve Zürich señor déjà über São crème façade 你好 世界 東京 привет γεια ☀ → € 🙂 🐟 🚀
""".split()
OPENING = "{I|We|Could you|Would you|Do you|I'd|Can I|Let me} <verb>{| to| me}"


def read_sections(name: str) -> dict[str, list[str]]:
    """The lines under each [heading] of a text file in this folder."""
    sections: dict[str, list[str]] = {}
    for line in Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            lines = sections[line[1:-1]] = []
        elif line and not line.startswith("#"):
            lines.append(line.replace("\\n", "\n"))
    return sections


def upper_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def article(noun: str) -> str:
    return "an" if noun[0] in "aeiou" else "a"


def unaccented(text: str) -> str:
    return unicodedata.normalize("NFD", text).encode("ascii", "ignore").decode()


def listing(items: list[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"


class Phrasing(random.Random):
    """With `held_out` set, uses only the templates and sentences that training never sees."""

    def __init__(self, facts: Facts, seed: int) -> None:
        super().__init__(seed)
        self.held_out, self.noisy = False, True
        self._templates = read_sections("phrases.txt")
        self._seen_sentences = [s for i, s in enumerate(facts.sentences) if i % 20]
        self._held_out_sentences = facts.sentences[::20]
        self._pools = facts.words | {
            "known": list(facts.definitions),
            "country": [c.name for c in facts.countries],
            "element": [e.name for e in facts.elements],
            "planet": list(PLANETS),
        }

    def chance(self, p: float) -> bool:
        return self.random() < p

    def word(self, kind: str = "") -> str:
        return self.choice(self._pools[kind or self.choice(list(self._pools))])

    def made_up_word(self) -> str:
        if self.chance(0.3):
            return "".join(self.choices(string.ascii_lowercase, k=self.randint(2, 8)))
        return "".join(
            self.choice("bcdfghjklmnprstvwyz") + self.choice("aeiou")
            for _ in range(self.randint(2, 4))
        )

    def sentence(self) -> str:
        text = self.choice(self._held_out_sentences if self.held_out else self._seen_sentences)
        return upper_first(text) + "." * text[-1].isalnum() if self.chance(0.8) else text

    def junk(self) -> str:
        makers: list[Callable[[], str]] = [self.word] * 5
        makers += [
            self.made_up_word,
            lambda: self.choice(FOREIGN),
            lambda: str(self.randrange(3000)),
        ]
        marks = [""] * 12 + [",", ".", "!", "?", ";"]
        return " ".join(
            self.choice(makers)() + self.choice(marks) for _ in range(self.randint(1, 12))
        )

    def expand(self, template: str) -> str:
        """Makes each {a|b} choice."""
        return CHOICE.sub(lambda match: self.choice(match[1].split("|")), template)

    def fill(self, template: str, **slots: str) -> str:
        """Replaces each <slot>: with its given value, or else with a random one of that kind."""

        def value(match: re.Match[str]) -> str:
            match match[1]:
                case name if name in slots:
                    return slots[name]
                case "sentence":
                    return self.sentence()
                case "junk":
                    return self.junk()
                case "int":
                    return str(self.randrange(2100))
                case "id" | "Id" as kind:
                    word = self.word(self.choice(["noun", "noun", "verb", "adj", "adv"]))
                    word = re.sub("[^a-z]", "", word.lower())
                    return word.title() if kind == "Id" else word
                case kind:
                    return self.word(kind)

        return SLOT.sub(value, template)

    def template(self, section: str) -> str:
        lines = self._templates[section]
        chosen = [line.removeprefix("?") for line in lines if line.startswith("?") == self.held_out]
        return self.expand(self.choice(chosen or lines))

    def say(self, section: str, **slots: str) -> str:
        return self.fill(self.template(section), **slots)

    def ask(self, section: str, verbatim: bool = False, **slots: str) -> str:
        """A user's message. Noise spares the slots and, with `verbatim`, all after the first."""
        template = self.template(section)
        if self.noisy:
            cut = template.index("<") if verbatim else len(template)
            template = self._roughen(template[:cut], open_ended=not verbatim) + template[cut:]
        return self.fill(template, **slots)

    def _roughen(self, template: str, open_ended: bool) -> str:
        if open_ended and self.chance(0.35):
            endings = ["", "", "", "?", ".", "!", " ?", ", please.", " please"]
            template = template.rstrip("?.!") + self.choice(endings)
        words = template.split(" ")
        persistence = self.choice([0.1, 0.3, 0.7])
        while self.chance(persistence):
            i = self.randrange(len(words))
            match self.randrange(8):
                case 0 if words[i].lower() in SMALL_WORDS and len(words) > 2:
                    del words[i]
                case 1 if words[i].isalpha() and len(words[i]) > 3 and self.chance(0.5):
                    j = self.randrange(1, len(words[i]))
                    typo = self.choice(["", words[i][j] * 2])
                    words[i] = words[i][:j] + typo + words[i][j + 1 :]
                case 2 | 5 | 6:
                    words.insert(i + (open_ended and self.chance(0.5)), self.choice(FILLERS))
                case 3:
                    words.insert(i, self.word(self.choice(["adv", "verb"])))
                case 4 if i < 2:
                    words.insert(0, self.expand(OPENING))
                case 7 if open_ended and template.count("<") == 1:  # start in the middle
                    words = [word.rstrip("?.") for word in words[i:] + words[:i]]
                    words[0], words[-1] = upper_first(words[0]), words[-1] + self.choice("?.")
        template = " ".join(words)
        if self.chance(0.2):
            lead = self.template("before")
            if lead[-1] not in ".!:":
                template = template[:1].lower() + template[1:]
            template = f"{lead} {template}"
        if open_ended and self.chance(0.08):
            template += self.choice([f" {self.template('after')}"] * 4 + ["\n", " "])
        return template.lower() if self.chance(0.15) else template
