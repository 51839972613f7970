#!/usr/bin/env python3
"""Checks that the kernel's high-water mark stays under --ram, and fails if it ever does not.

Each model runs with each form of the spine, at the smallest budget that is accepted and then at
larger ones, until the run no longer fills them. Further flags go to `deltafin run`.
"""

import argparse
import re
from collections.abc import Callable, Iterator

from program import RefusedError, Result, prompt_ids, run

UNITS = {"kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12}
FIRST_STEP = 1.1  # Just above the least, the read-ahead starts to widen.
UNFILLED_SHARE = 0.8

Runner = Callable[[int], Result]


def suggested_budget(refusal: RefusedError) -> int:
    found = re.search(r"raise --ram to at least ([\d.]+) (\w+)", str(refusal))
    if found is None:
        raise refusal
    return round(float(found[1]) * UNITS[found[2]])


def run_at_least_budget(run_with: Runner) -> tuple[int, Result]:
    """The refusal suggests a round figure with room to spare, so this creeps up from below it."""
    budget = 1
    while True:
        try:
            return budget, run_with(budget)
        except RefusedError as refusal:
            suggested = suggested_budget(refusal)
            start = suggested - max(suggested // 50, 2_000_000)
            budget = max(budget + max(suggested // 2000, 50_000), start)


def climb(run_with: Runner, step: float) -> Iterator[tuple[int, int]]:
    """Budgets, and the peak with each."""
    least, result = run_at_least_budget(run_with)
    yield least, result.peak_bytes
    budget = round(least * FIRST_STEP)
    while True:
        peak = run_with(budget).peak_bytes
        yield budget, peak
        if peak < budget * UNFILLED_SHARE and budget > 4 * least:
            return
        budget = round(budget * step)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", action="append", required=True, help="a checkpoint or a store")
    parser.add_argument("--deltafin", default="build/deltafin")
    parser.add_argument("--spine", action="append", help="default: exact, bf16 and int8")
    parser.add_argument("--prompt-tokens", type=int, default=3)
    parser.add_argument("--max-new", type=int, default=2)
    parser.add_argument("--step", type=float, default=2, help="from one budget to the next")
    args, more_flags = parser.parse_known_args()
    flags = ["--prompt-ids", prompt_ids(args.prompt_tokens), "--max-new", args.max_new, *more_flags]

    def runner(model: str, spine: str) -> Runner:
        command = ["run", "--model", model, "--spine", spine, *flags]
        return lambda budget: run(args.deltafin, *command, "--ram", budget)

    overruns = 0
    print(f"{'spine':<7}{'--ram, MB':>11}{'peak, MB':>11}{'spare, MB':>11}  model")
    for model in args.model:
        for spine in args.spine or ("exact", "bf16", "int8"):
            for budget, peak in climb(runner(model, spine), args.step):
                figures = "".join(f"{size / 1e6:>11.1f}" for size in (budget, peak, budget - peak))
                print(f"{spine:<7}{figures}  {model}", flush=True)
                overruns += peak > budget
    if overruns:
        raise SystemExit(f"{overruns} runs went over their budget")


if __name__ == "__main__":
    main()
