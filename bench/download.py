#!/usr/bin/env python3
"""Downloads checkpoints from a mock hub on loopback. Run it as: PYTHONPATH=. bench/download.py

For each it prints the rate against the slowest of hashing, packing and writing, the peak memory,
and the bytes that a kill makes it fetch twice.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tools.mock_hub.repository import Repository
from tools.mock_hub.server import MockHub

NAME = "bench/model"
KILLS = 5


class Bench:
    def __init__(self, checkpoint: Path, folder: Path, build: Path, workers: int) -> None:
        self.hub = MockHub({NAME: Repository.read(checkpoint)})
        self.sizes = [file.size for file in self.hub.repositories[NAME].files.values()]
        self.store = folder / "store"
        self.measure = [build / "bin/store_rates", checkpoint, folder]
        self.command = [f"{build}/deltafin", "setup", NAME, "--full", "--model", str(self.store)]
        self.command += ["--workers", str(workers)]
        self.environment = {"HF_ENDPOINT": self.hub.url, "HF_HOME": str(folder)}

    def start(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(self.command, env=self.environment, stdout=subprocess.DEVNULL)

    def finish(self) -> int:
        """Returns the peak memory."""
        process = self.start()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            raise SystemExit("setup failed")
        return usage.ru_maxrss * 1024

    def time_once(self) -> dict[str, float]:
        rates: dict[str, float] = json.loads(subprocess.check_output(self.measure))
        start = time.monotonic()
        peak_bytes = self.finish()
        rate = sum(self.sizes) / (time.monotonic() - start) / 1e9
        shutil.rmtree(self.store)
        share = rate / min(rates.values())
        return {**rates, "download": rate, "share": share, "peak_gb": peak_bytes / 1e9}

    def count_repeats(self) -> float:
        """Returns the mean of the bytes that are sent again after a kill."""
        self.hub.sent_bytes = 0
        for kill in range(1, KILLS + 1):
            process = self.start()
            while self.hub.sent_bytes < sum(self.sizes) * kill / (KILLS + 1):
                if process.poll() is not None:
                    raise SystemExit("setup ended early")
                time.sleep(0.01)
            process.kill()
            process.wait()
        self.finish()
        shutil.rmtree(self.store)
        return (self.hub.sent_bytes - sum(self.sizes)) / KILLS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoints", nargs="+", type=Path)
    parser.add_argument("--folder", type=Path, help="on the drive to write to")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--no-kills", action="store_true")
    args = parser.parse_args()
    for checkpoint in args.checkpoints:
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            bench = Bench(checkpoint, Path(folder), args.build, args.workers)
            print(f"{checkpoint}: {sum(bench.sizes) / 1e9:.2f} GB", end="")
            print(f", the largest shard {max(bench.sizes) / 1e9:.2f} GB", flush=True)
            runs = [bench.time_once() for _ in range(args.runs)]
            for key in runs[0]:
                values = [run[key] for run in runs]
                spread = f"{min(values):.2f} to {max(values):.2f}"
                print(f"  {key:<9}{statistics.median(values):.2f} ({spread})", flush=True)
            if not args.no_kills:
                repeated_mb = bench.count_repeats() / args.workers / 1e6
                print(f"  a kill repeats {repeated_mb:.1f} MB a worker", flush=True)
            bench.hub.close()


if __name__ == "__main__":
    main()
