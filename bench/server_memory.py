#!/usr/bin/env python3
"""Loads the server in the ways that take most memory, and fails if its peak ever passes --ram.

It reads the kernel's high-water mark from /proc, so it needs Linux.
"""

import argparse
import contextlib
import importlib
import os
import re
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CHAT = "/v1/chat/completions"
USUAL = ("--ram", "330M", "--parallel", "1")
SMALL = ("--ram", "60M", "--max-request-bytes", "1M", "--max-connections", "16")
SETTLING_S = 3

Body = dict[str, Any]
Load = tuple[str, tuple[str, ...], str, list[Body]]


def list_loads(harness: Any) -> list[Load]:  # noqa: ANN401
    """Each is a name, the server's flags, a route, and the bodies that are sent at once."""
    chat = harness.chat
    queued = [chat(f"{n} " + "a b " * 32_500, n=64, stream=True) for n in range(60)]
    scored = {"logit_bias": harness.NO_END, "top_logprobs": 20, "reasoning_effort": "none"}
    patterns = {f"p{n}": {"pattern": f"^[a-z]{{{n % 200},300}}$"} for n in range(2000)}
    wanted = {"type": "json_schema", "json_schema": {"schema": {"properties": patterns}}}
    tools = [{"type": "function", "name": f"f{n}", "parameters": harness.CITY} for n in range(1000)]
    return [
        ("60 prompts of 130 kB, n 64", USUAL, CHAT, queued),
        ("8 texts of 15 MB", USUAL, CHAT, [chat("a b " * 3_750_000, stream=True)] * 8),
        ("8 of 1.9 million values", USUAL, CHAT, [chat(padding=[[]] * 950_000, stream=True)] * 8),
        ("20 of 2,000 patterns", USUAL, CHAT, [chat(response_format=wanted, stream=True)] * 20),
        (
            "60 of 1,000 tools",
            USUAL,
            "/v1/responses",
            [{"input": "Hi", "tools": tools, "stream": True}] * 60,
        ),
        (
            "4,000 tokens, 20 scores each",
            SMALL,
            CHAT,
            [chat(max_tokens=4000, logprobs=True, **scored)],
        ),
    ]


def send_all(server: Any, route: str, bodies: list[Body], endless: Body) -> Counter[int]:  # noqa: ANN401
    """Streams stay open until all have their status, and whole replies are read."""
    with contextlib.ExitStack() as held, ThreadPoolExecutor(4) as pool:

        def send(body: Body) -> int:
            response = held.enter_context(server.open(route, body))
            if not body.get("stream"):
                response.read()
            return int(response.status)

        # Ahead of them one reply runs on, so that the engine queues the rest between its passes.
        if bodies[0].get("stream"):
            held.enter_context(server.stream(endless))
        statuses = Counter(pool.map(send, bodies))
        time.sleep(SETTLING_S)
        return statuses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--deltafin", default=str(ROOT / "build/deltafin"))
    args = parser.parse_args()

    # The tests' own client.
    os.environ["DELTAFIN"] = args.deltafin
    sys.path.append(str(ROOT / "tests/cli"))
    harness = importlib.import_module("server_harness")

    overruns = 0
    with tempfile.TemporaryDirectory() as folder:
        model = harness.make_long_mini(Path(folder))
        for name, flags, route, bodies in list_loads(harness):
            server = harness.Server("--model", model, "--stop-timeout", 0, *flags)
            try:
                statuses = send_all(server, route, bodies, harness.chat(logit_bias=harness.NO_END))
                status = Path(f"/proc/{server.process.pid}/status").read_text()
            finally:
                server.close()
            peak_mb = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6
            print(f"{name}: {peak_mb:.0f} MB of {flags[1]}, statuses {dict(statuses)}", flush=True)
            overruns += peak_mb > int(flags[1].removesuffix("M"))
    if overruns:
        raise SystemExit(f"{overruns} loads went over their budget")


if __name__ == "__main__":
    main()
