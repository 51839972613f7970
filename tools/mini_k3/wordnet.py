"""Reads the database files of WordNet 3.0."""

import re
from dataclasses import dataclass
from pathlib import Path

# Kinds of link between synsets.
INSTANCE_OF = "@i"
PART_OF = "#p"
USAGE_NOTE = ";u"  # such as slang or disparagement


@dataclass(frozen=True)
class Synset:
    words: list[str]
    links: list[tuple[str, str]]  # the kind, and the key of the target
    gloss: str

    @property
    def definition(self) -> str:
        """The first clause of the gloss, without asides."""
        return re.sub(r" ?\(.*?\)", "", re.split("[;:]", self.gloss)[0]).strip()

    def linked(self, kind: str) -> list[str]:
        return [target for link, target in self.links if link == kind]


Synsets = dict[str, Synset]  # by their offset in the file


def _rows(path: Path) -> list[str]:
    """A file's lines, less the indented licence at its head."""
    return [line for line in path.read_text().splitlines() if not line.startswith(" ")]


def read_synsets(folder: Path, part_of_speech: str) -> Synsets:
    found = {}
    for line in _rows(folder / f"data.{part_of_speech}"):
        head, gloss = line.split(" | ", 1)
        fields = head.split()
        end = 4 + 2 * int(fields[3], 16)
        words = [re.sub(r"\(.*", "", word).replace("_", " ") for word in fields[4:end:2]]
        links = [
            (fields[at], fields[at + 1]) for at in range(end + 1, end + 4 * int(fields[end]), 4)
        ]
        found[fields[0]] = Synset(words, links, gloss.strip())
    return found


def read_first_senses(folder: Path) -> dict[str, str]:
    """Each noun's most frequent synset."""
    return {row[0]: row[-int(row[2])] for row in map(str.split, _rows(folder / "index.noun"))}


def read_common_words(folder: Path) -> set[str]:
    """The words that occur in WordNet's tagged texts."""
    return {row.split("%")[0] for row in _rows(folder / "cntlist.rev")}


def instances(nouns: Synsets, kind: str) -> list[Synset]:
    return [
        s for s in nouns.values() if any(nouns[to].words[0] == kind for to in s.linked(INSTANCE_OF))
    ]
