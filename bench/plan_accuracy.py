#!/usr/bin/env python3
"""Holds `deltafin plan` to measured runs, and fails if a prediction is more than 20% off.

Make the model with `deltafin synth --out synthetic`. The runs need 10 GB of free RAM and a quiet
machine. Further flags, such as --spine or --device, go to both commands.
"""

import argparse
from dataclasses import dataclass
from statistics import median, mode

from program import prompt_ids, run

TOLERANCE = 0.2


@dataclass
class Case:
    flags: str
    prompt_tokens: int
    new_tokens: int
    limit: str  # What the case is meant to be bound by.


CASES = {
    "drive-bound": Case("--ram 10G --expert-cache 0 --pace 0.5", 8, 6, "expert_reads"),
    "compute-bound": Case("--ram 10G", 32, 16, "compute"),
    "streamed-spine": Case("--ram 2G --pace 1", 8, 4, "spine_reads"),
}


def check(name: str, program: str, flags: list[str], rounds: int) -> bool:
    case = CASES[name]
    flags = [*case.flags.split(), *flags]
    prompt = ["--prompt-ids", prompt_ids(case.prompt_tokens), "--max-new", case.new_tokens]
    plans, runs = [], []
    for _ in range(rounds):
        plans.append(run(program, "plan", *flags, "--prompt-tokens", case.prompt_tokens).json)
        runs.append(run(program, "run", *flags, *prompt).json["stats"])
    limit = mode(plan["limit"] for plan in plans)
    passed = bool(limit == case.limit)
    if not passed:
        print(f"{name}: the plan names {limit} as the limit, not {case.limit}")
    for figure in ("first_token_s", "decode_tok_s"):
        predicted = median(plan[figure] for plan in plans)
        measured = median(stats[figure] for stats in runs)
        error = predicted / measured - 1
        print(
            f"{name:<16}{figure:<15}{predicted:>10.3f}{measured:>10.3f}{error:>+8.0%}", flush=True
        )
        passed &= abs(error) <= TOLERANCE
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model", help="a synthetic checkpoint, or a store of one on one drive")
    parser.add_argument("--deltafin", default="build/deltafin")
    parser.add_argument("--case", choices=CASES, action="append", help="default: all")
    parser.add_argument("--rounds", type=int, default=3, help="of a plan and a run, for medians")
    args, more_flags = parser.parse_known_args()

    print(f"{'case':<16}{'figure':<15}{'predicted':>10}{'measured':>10}{'error':>8}")
    flags = ["--model", args.model, *more_flags]
    names = args.case or CASES
    failed = [name for name in names if not check(name, args.deltafin, flags, args.rounds)]
    if failed:
        raise SystemExit(f"the plan is off for: {', '.join(failed)}")


if __name__ == "__main__":
    main()
