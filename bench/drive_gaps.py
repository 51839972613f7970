"""Measures the gap between two layers' needed reads, which only prefetch can fill.

deltafin benchmark model --rig /dev/shm --layers 12 --runs 1 --timeline F
python3 bench/drive_gaps.py F
"""

import argparse
import json
from itertools import pairwise
from pathlib import Path
from statistics import mean
from typing import NamedTuple

# The first passes load the spine and fill the caches.
WARM_UP_PASSES = 4


class Read(NamedTuple):
    start_us: float
    end_us: float
    is_needed: bool


def idle_us(reads: list[Read], start_us: float, end_us: float) -> float:
    idle, busy_until = 0.0, start_us
    for read in reads:
        idle += max(0.0, read.start_us - busy_until)
        busy_until = max(busy_until, read.end_us)
    return idle + max(0.0, end_us - busy_until)


def measure_layer(drives: list[list[Read]], start_us: float, end_us: float) -> dict[str, float]:
    """Empty if some drive had no needed read."""
    during = [[r for r in reads if r.end_us > start_us and r.start_us < end_us] for reads in drives]
    needed = [[r for r in reads if r.is_needed and r.start_us > start_us] for reads in during]
    if not all(needed):
        return {}
    ends = [max(read.end_us for read in reads) for reads in needed]
    return {
        "a layer": end_us - start_us,
        "before a drive's first needed read": mean(r[0].start_us for r in needed) - start_us,
        "a drive waits for the slowest": max(ends) - mean(ends),
        "after the last needed read": end_us - max(ends),
        "a drive is idle": mean(idle_us(reads, start_us, end_us) for reads in during),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timeline", type=Path)
    events = json.loads(parser.parse_args().timeline.read_bytes())
    tracks = {e["tid"]: e["args"]["name"].split() for e in events if e["ph"] == "M" and "tid" in e}
    drives: dict[str, list[Read]] = {}
    layers: list[tuple[float, int]] = []
    for span in sorted((e for e in events if e["ph"] == "X"), key=lambda e: e["ts"]):
        track = tracks[span["tid"]]
        if track[0] == "drive":
            read = Read(span["ts"], span["ts"] + span["dur"], span["name"] == "needed")
            drives.setdefault(track[1], []).append(read)
        elif track[0] == "layers":
            layers.append((span["ts"], int(span["name"].split()[1])))

    count = 1 + max(number for _, number in layers)
    # The first routed layer has no prefetch, and the last is followed by the head.
    measured = [
        times
        for (start_us, number), (end_us, _) in pairwise(layers[WARM_UP_PASSES * count :])
        if 2 <= number < count - 1
        and (times := measure_layer(list(drives.values()), start_us, end_us))
    ]
    if not measured:
        raise SystemExit("the timeline has too few passes that read experts")
    for name in measured[0]:
        print(f"{name:36}{mean(times[name] for times in measured) / 1e3:6.2f} ms")


if __name__ == "__main__":
    main()
