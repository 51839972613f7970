"""A small byte-level BPE in the form of K3's tokenizer."""

import base64
import functools
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

import regex
import tiktoken

from tools.mini_k3.sizes import BASE_VOCAB, BOS, CLOSE, END_OF_MSG, OPEN, SEP

RANK_FILE = "tiktoken.model"

_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
_LEAD, _TAIL = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
PATTERN = (
    rf"[\p{{Han}}]+|{_LEAD}{_UPPER}*{_LOWER}+{_TAIL}|{_LEAD}{_UPPER}+{_LOWER}*{_TAIL}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        rows = map(str.split, (folder / RANK_FILE).read_text().splitlines())
        ranks = {base64.b64decode(token): int(rank) for token, rank in rows}
        marks = {
            "[BOS]": BOS,
            "<|end_of_msg|>": END_OF_MSG,
            "<|open|>": OPEN,
            "<|close|>": CLOSE,
            "<|sep|>": SEP,
        }
        self._bpe = tiktoken.Encoding(
            "mini-k3", pat_str=PATTERN, mergeable_ranks=ranks, special_tokens=marks
        )
        self.encode = functools.lru_cache(maxsize=50_000)(self._bpe.encode_ordinary)

    def decode(self, ids: list[int]) -> str:
        text: str = self._bpe.decode(ids)
        return text


def _merged(parts: list[bytes], left: bytes, right: bytes) -> list[bytes]:
    merged: list[bytes] = []
    for part in parts:
        if part == right and merged[-1:] == [left]:
            merged[-1] += part
        else:
            merged.append(part)
    return merged


def train_bpe(texts: Iterable[str], folder: Path) -> None:
    """Writes the rank file. Digits are never merged: that makes sums far easier to learn."""
    split = regex.compile(PATTERN, regex.V1)
    counts = Counter(
        piece for text in texts for piece in split.findall(text) if not piece.isdigit()
    )
    words = {piece: [bytes([b]) for b in piece.encode()] for piece in counts}
    pairs: Counter[tuple[bytes, bytes]] = Counter()
    holders: defaultdict[tuple[bytes, bytes], set[str]] = defaultdict(set)

    def tally(piece: str, sign: int) -> None:
        for pair in pairwise(words[piece]):
            pairs[pair] += sign * counts[piece]
            holders[pair].add(piece)

    for piece in words:
        tally(piece, 1)
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]  # first, as in K3's file
    tokens = dict.fromkeys(bytes([b]) for b in [*printable, *range(256)])
    while len(tokens) < BASE_VOCAB:
        left, right = max(pairs, key=pairs.__getitem__)
        tokens[left + right] = None
        for piece in sorted(holders[left, right]):
            tally(piece, -1)
            words[piece] = _merged(words[piece], left, right)
            tally(piece, 1)
    lines = [f"{base64.b64encode(token).decode()} {rank}\n" for rank, token in enumerate(tokens)]
    (folder / RANK_FILE).write_text("".join(lines))
