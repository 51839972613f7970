"""Test cases for a checkpoint: random prompts, and what the reference makes of them.

One changed choice spreads to every later position, so a case holds no choice of expert, position
or token that is close enough to a tie for F32 rounding to decide it.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from tools.reference.config import Json, write_json
from tools.reference.model import Model, State, Step
from tools.reference.storage import Floats, Stored, write_safetensors

GREEDY_TOKENS = 32
LOGIT_TOLERANCE = 1e-3
MIN_ROUTER_MARGIN = 1e-4
MIN_INDEX_MARGIN = 1e-4
MIN_TOP2_MARGIN = 0.02

T = TypeVar("T")


@dataclass(frozen=True)
class Outcome:
    """What a model gives for one token. Unlike a Step it holds no state, so many can be kept."""

    token: int
    logits: Floats
    experts: list[list[int]]  # by MoE layer
    router_margin: float

    @property
    def top2_margin(self) -> float:
        second, first = np.sort(self.logits)[-2:]
        return float(first - second)


def _outcome(token: int, step: Step) -> Outcome:
    margin = min((route.margin for route in step.routes), default=math.inf)
    return Outcome(token, step.logits, [route.experts for route in step.routes], margin)


def _first_found(attempt: Callable[[int], T | None], tokens: Iterable[int]) -> T:
    for token in tokens:
        if (found := attempt(token)) is not None:
            return found
    raise ValueError("every token leads to a near-tie: try another seed or a larger vocabulary")


def _clear_step(model: Model, token: int, state: State) -> tuple[Outcome, State] | None:
    step = model.step(token, state)
    outcome = _outcome(token, step)
    is_clear = outcome.router_margin >= MIN_ROUTER_MARGIN and step.index_margin >= MIN_INDEX_MARGIN
    return (outcome, step.state) if is_clear else None


def _clear_ending(model: Model, token: int, state: State) -> list[Outcome] | None:
    """A prompt's last token, and the greedy tokens that are fed back after it."""
    outcomes = []
    for _ in range(GREEDY_TOKENS):
        if (taken := _clear_step(model, token, state)) is None:
            return None
        outcome, state = taken
        outcomes.append(outcome)
        token = int(outcome.logits.argmax())
        if outcome.top2_margin < MIN_TOP2_MARGIN or token == model.config.eos:
            return None
    return outcomes


def _draw_case(model: Model, length: int, rng: np.random.Generator) -> list[Outcome]:
    """Grows a prompt token by token, drawing again wherever a token leads to a near-tie."""
    outcomes, state = [], model.empty_state()

    def tokens() -> list[int]:
        return [t for t in rng.permutation(model.config.vocab).tolist() if t != model.config.eos]

    def extend(token: int) -> tuple[Outcome, State] | None:
        return _clear_step(model, token, state)

    for _ in range(length - 1):
        outcome, state = _first_found(extend, tokens())
        outcomes.append(outcome)
    return outcomes + _first_found(lambda token: _clear_ending(model, token, state), tokens())


def _logit_positions(length: int) -> list[int]:
    """Both ends of the prompt, and both sides of every place where a block is likely to end."""
    return [i for i in range(length) if i < 5 or i >= length - 3 or i % 16 in (15, 0, 1)]


def write_expected(
    folder: Path, model: Model, prompt_lengths: Iterable[int], rng: np.random.Generator
) -> None:
    """Writes expected.json and expected.safetensors, as tests/data/README.md describes them."""
    cases: Json = {}
    tensors: dict[str, Stored] = {}
    for length in prompt_lengths:
        name, positions = f"p{length}", _logit_positions(length)
        outcomes = _draw_case(model, length, rng)
        greedy = outcomes[length - 1 :]
        router_margin = min(outcome.router_margin for outcome in outcomes)
        cases[name] = {
            "input_ids": [outcome.token for outcome in outcomes[:length]],
            "positions": length,
            "logit_positions": positions,
            "greedy_ids": [int(outcome.logits.argmax()) for outcome in greedy],
            "greedy_top2_margins": [outcome.top2_margin for outcome in greedy],
            "min_top2_margin": min(outcome.top2_margin for outcome in greedy),
            "min_router_margin": router_margin if math.isfinite(router_margin) else None,
        }
        experts = np.array([outcome.experts for outcome in outcomes], np.int32)
        shape = (len(outcomes), len(model.config.moe.layers), model.config.moe.top_k)
        tensors[f"{name}.experts"] = experts.reshape(shape).swapaxes(0, 1)
        tensors[f"{name}.logits"] = np.array([outcomes[i].logits for i in positions], np.float32)
        tensors[f"{name}.greedy_logits"] = np.array([each.logits for each in greedy], np.float32)
    write_safetensors(folder / "expected.safetensors", tensors)
    write_json(
        folder / "expected.json",
        {
            "provenance": "outputs of tools/reference on seeded random weights, in float64",
            "tolerance": {"logits_abs": LOGIT_TOLERANCE},
            "moe_layers": list(model.config.moe.layers),
            "cases": cases,
        },
    )
