#!/usr/bin/env python3
"""Draws the charts of docs/benchmarks.md from the records in bench/records. Needs matplotlib."""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

Record = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
COLOURS = ["#0072b2", "#56b4e9", "#e69f00", "#d55e00", "#009e73", "#999999"]
STYLE: dict[Any, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "deltafin",  # So that the same records give the same file.
    "text.parse_math": False,
}


def drive_ladder(record: Record) -> Figure:
    figure, axes = plt.subplots(figsize=(7, 3))
    rungs = record["ladder"]
    drives = [str(rung["drives"]) for rung in rungs]
    axes.bar(drives, [rung["summed_gb_s"] for rung in rungs], 0.7, color="#dddddd", label="summed")
    bars = axes.bar(drives, [rung["gb_s"] for rung in rungs], 0.5, color=COLOURS[0], label="read")
    labels = [f"{rung['gb_s']:.1f} GB/s\n{rung['share']:.0%}" for rung in rungs]
    axes.bar_label(bars, labels, label_type="center", color="white")
    is_paced = any(drive["pace_gb_s"] for drive in record["drives"])
    kind = "emulated" if is_paced else "real"
    axes.set(title=f"Expert reads from {kind} drives, one copy", xlabel="drives", ylabel="GB/s")
    axes.legend()
    return figure


def name_of(arm: Record) -> str:
    budgets = {"VRAM": arm["vram_bytes"], "RAM": arm["ram_bytes"]}
    lines = [" + ".join(part.split()[0] for part in str(arm["device"]).split(" + "))]
    lines += [f"{size / 1e9:.0f} GB {tier}" for tier, size in budgets.items() if size]
    if link := arm.get("pace_link_gb_s"):
        lines.append(f"emulated link of {link:g} GB/s")
    lines[0] += f", {arm['expert_form']}"
    if arm["routes"] != "chat":
        lines.append(f"{arm['routes']} routes")
    if not arm["prefetch"]:
        lines.append("no prefetch")
    return "\n".join(lines)


def time_per_token(records: list[Record]) -> Figure:
    arms = [arm for record in records for arm in record["arms"] if arm["token"]]
    if not arms:
        raise SystemExit("no rig-*.json record has an arm that decodes")
    figure, axes = plt.subplots(figsize=(7, 1.6 + 0.7 * len(arms)))
    rows = range(len(arms))
    ends = [0.0 for _ in arms]
    for activity, colour in zip(arms[0]["token"]["time_s"], COLOURS, strict=True):
        times = [1e3 * arm["token"]["time_s"][activity] for arm in arms]
        axes.barh(rows, times, 0.6, left=ends, color=colour, label=activity)
        ends = [end + time for end, time in zip(ends, times, strict=True)]
    roofs = [1e3 * arm["token"]["roof_s"] for arm in arms]
    tops, bottoms = [row - 0.42 for row in rows], [row + 0.42 for row in rows]
    axes.vlines(roofs, tops, bottoms, color="black", linestyles="dashed", label="roof")
    axes.set_yticks(rows, [name_of(arm) for arm in arms])
    axes.invert_yaxis()
    label = max((record["label"] for record in records), key=len)
    axes.set(title=f"Time per token:\n{label}", xlabel="ms")
    figure.legend(loc="outside lower center", ncols=7, columnspacing=1, handlelength=1.2)
    return figure


def shared_passes(records: dict[str, Record]) -> Figure:
    figure, axes = plt.subplots(figsize=(7, 3.4))
    for (name, record), colour in zip(records.items(), COLOURS[::3], strict=False):
        requests = [arm["parallel"] for arm in record["arms"]]
        rates = [arm["decode_tok_s"]["median"] for arm in record["arms"]]
        gains = [rate / rates[0] for rate in rates]
        axes.plot(requests, gains, "o-", color=colour, label=name)
        for count, gain in zip(requests[1:], gains[1:], strict=True):
            axes.annotate(
                f"{gain:.2f}", (count, gain), (0, 7), textcoords="offset points", ha="center"
            )
    axes.set_xscale("log", base=2)
    axes.set_xticks([1, 4, 16, 32, 64], ["1", "4", "16", "32", "64"])
    labels = "; ".join(sorted({record["label"] for record in records.values()}))
    axes.set(
        title=f"Shared passes: {labels}",
        xlabel="unrelated requests",
        ylabel="tok/s, against one request",
        ylim=(0, 6),
    )
    axes.legend()
    return figure


def drafts(record: Record) -> Figure:
    figure, axes = plt.subplots(figsize=(7, 3.4))
    budgets = sorted({arm["ram_bytes"] for arm in record["arms"]}, reverse=True)
    names = ("spine in memory", "spine partly streamed")
    for budget, name, colour in zip(budgets, names, COLOURS[::3], strict=True):
        plain, *arms = (arm for arm in record["arms"] if arm["ram_bytes"] == budget)
        chances = [100 * arm["scripted_acceptance"][0] for arm in arms]
        gains = [arm["decode_tok_s"]["median"] / plain["decode_tok_s"]["median"] for arm in arms]
        axes.plot(chances, gains, "o-", color=colour, label=name)
        lift = -14 if budget == budgets[0] else 7
        for point in zip(chances, gains, strict=True):
            axes.annotate(
                f"{point[1]:.2f}", point, (0, lift), textcoords="offset points", ha="center"
            )
    axes.set(
        title=f"Scripted drafts on a CPU: {record['label']}",
        xlabel="acceptance of each draft, %",
        ylabel="tok/s, against no drafts",
        ylim=(0, 6),
    )
    axes.legend()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--records", type=Path, default=ROOT / "bench/records")
    parser.add_argument("--out", type=Path, default=ROOT / "docs/charts")
    args = parser.parse_args()

    drives = json.loads((args.records / "drives.json").read_bytes())
    rigs = [json.loads(path.read_bytes()) for path in sorted(args.records.glob("rig-*.json"))]
    budgets = {
        f"{size} GB": json.loads((args.records / f"parallel-{size}gb.json").read_bytes())
        for size in (128, 48)
    }
    args.out.mkdir(parents=True, exist_ok=True)
    with plt.rc_context(STYLE):
        charts = {
            "drive-ladder": drive_ladder(drives),
            "time-per-token": time_per_token(rigs),
            "shared-passes": shared_passes(budgets),
            "drafts": drafts(json.loads((args.records / "drafts-cpu.json").read_bytes())),
        }
        for name, figure in charts.items():
            figure.savefig(args.out / f"{name}.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
