"""Which requests go wrong, and how."""

import random
import threading
from collections import Counter
from collections.abc import Collection

ANYWHERE = ("429", "500", "503", "drop")
IN_TRANSFERS = ("403", "cut", "stall", "no-range", "other-range", "wrong-bytes")
ALL = (*ANYWHERE, *IN_TRANSFERS)
# A client that gives up after a few failures in a row is not wrong.
MOST_IN_A_ROW = 2


class Faults:
    """The seed and the request decide whether it goes wrong, and the kinds take turns."""

    def __init__(self, seed: int = 0, kinds: Collection[str] = (), rate: float = 0.2) -> None:
        self.seed = seed
        self.kinds = list(kinds)
        self.rate = rate
        self.counts: Counter[str] = Counter()
        self._visits: Counter[str] = Counter()
        self._streaks: Counter[str] = Counter()
        self._lock = threading.Lock()

    def draw(self, key: str, possible: Collection[str]) -> tuple[str | None, random.Random]:
        kinds = [kind for kind in self.kinds if kind in possible]
        with self._lock:
            self._visits[key] += 1
            dice = random.Random(f"{self.seed} {key} {self._visits[key]}")
            if not kinds or dice.random() >= self.rate or self._streaks[key] == MOST_IN_A_ROW:
                self._streaks[key] = 0
                return None, dice
            kind = min(dice.sample(kinds, len(kinds)), key=self.counts.__getitem__)
            self._streaks[key] += 1
            self.counts[kind] += 1
            return kind, dice
