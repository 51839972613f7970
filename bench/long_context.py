#!/usr/bin/env python3
"""Peak memory against a prompt's length, on a copy of a small model with its context raised."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

from program import run

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--deltafin", default=str(ROOT / "build/deltafin"))
    parser.add_argument("--model", type=Path, default=ROOT / "models/mini-k3")
    parser.add_argument("--tokens", type=int, nargs="+", default=[4096, 8192, 16384, 32768])
    args = parser.parse_args()

    print(f"{'tokens':>8}{'passes':>8}{'seconds':>9}{'peak, MB':>10}{'kB for each more':>18}")
    with tempfile.TemporaryDirectory() as folder:
        model = Path(shutil.copytree(args.model, Path(folder) / "model"))
        config = json.loads((model / "config.json").read_bytes())
        config["text_config"]["max_position_embeddings"] = 1 << 20
        (model / "config.json").write_text(json.dumps(config))
        ids = min(2000, config["text_config"]["vocab_size"])
        request = Path(folder) / "request.json"
        before: tuple[int, int] | None = None
        for tokens in args.tokens:
            request.write_text(json.dumps({"prompt": [at * 37 % ids for at in range(tokens)]}))
            result = run(
                args.deltafin, "run", "--model", model, "--request", request, "--max-new", 2
            )
            stats, peak = result.json["stats"], result.peak_bytes
            slope = f"{(peak - before[1]) / (tokens - before[0]) / 1e3:.2f}" if before else ""
            line = f"{tokens:>8}{stats['passes']:>8}{stats['first_token_s']:>9.1f}"
            print(f"{line}{peak / 1e6:>10.1f}{slope:>18}", flush=True)
            before = (tokens, peak)


if __name__ == "__main__":
    main()
