"""Starts the program under mpirun, with a rank for each model."""

import os
import subprocess
import sys
import unittest
from pathlib import Path

from harness import PROGRAM
from server_harness import PATIENCE_S

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
# Over TCP, as between hosts.
MPIRUN += ["--mca", "pml", "ob1", "--mca", "btl", "tcp,self", "--mca", "btl_tcp_if_include", "lo"]
# Open MPI does not free all that it allocates.
ENVIRONMENT = {"ASAN_OPTIONS": "detect_leaks=0:verify_asan_link_order=0"}


def job(models, command, *flags):
    """A model may come with flags of its own, as a tuple."""
    words = list(MPIRUN)
    for model in models:
        own = model if isinstance(model, tuple) else (model,)
        words += ["-n", 1, PROGRAM, command, "--model", *own, *flags, ":"]
    return list(map(str, words[:-1]))


def run_job(models, command, *flags, stdin=b"", launcher=()):
    return subprocess.run(
        [*launcher, *job(models, command, *flags)],
        input=stdin,
        capture_output=True,
        env={**os.environ, **ENVIRONMENT},
        timeout=PATIENCE_S,
        check=False,
    )


def find_rank(launcher, rank):
    """The process id of a rank of that mpirun."""
    if sys.platform == "darwin":
        raise unittest.SkipTest("macOS has no /proc")
    for task in Path(f"/proc/{launcher.pid}/task").iterdir():
        for child in (task / "children").read_text().split():
            variables = Path(f"/proc/{child}/environ").read_bytes().split(b"\0")
            if f"OMPI_COMM_WORLD_RANK={rank}".encode() in variables:
                return int(child)
    raise AssertionError(f"mpirun has no rank {rank}")
