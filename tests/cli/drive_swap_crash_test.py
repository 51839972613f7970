"""Drives are unmounted, replaced, duplicated and hung at seeded points of each command.

DELTAFIN_SCHEDULES=FIRST:END runs those seeds. A drive is the folder that holds its `k3`, and a
rename stands for an unmount: as with a drive that is pulled, open files stay usable.
"""

import os
import random
import re
import shutil
import signal
import subprocess
from pathlib import Path

from harness import PROGRAM, deltafin
from store_harness import FAULTS, StoreTest, codable_tiny, digests

SEEDS = range(*map(int, os.environ.get("DELTAFIN_SCHEDULES", "0:20").split(":")))
JOBS = ["setup", "move", "replace", "repair"]
UPSETS = ["unmount", "replace", "duplicate", "backup", "hang"]
PATIENCE_S = 120


class DriveSwapTest(StoreTest):
    checkpoint = codable_tiny()

    def prepare(self, job):
        """Returns the job's command, and the drives that it uses."""
        self.start_anew()
        self.shelf = self.folder / "shelf" / "out of reach"
        shutil.rmtree(self.shelf, ignore_errors=True)
        self.shelf.mkdir(parents=True)
        for drive in (self.a, self.b, self.c):
            drive.parent.mkdir()
        flags = [
            "--from",
            self.source,
            "--workers",
            1,
            "--experts",
            "plain" if job in ["setup", "replace"] else "coded",
            *(["--move"] * (job in ["move", "replace"])),
        ]
        creation = self.setup_command(*flags, a=2, b=1)
        if job in ["setup", "move"]:
            return creation, [self.a, self.b]
        self.output(*creation, env=FAULTS)
        if job == "replace":
            command = self.setup_command("--workers", 1, "--experts", "coded", b=1, c=3)
            return command, [self.a, self.b, self.c]
        shutil.rmtree(next(self.a.iterdir()))
        return ["doctor", "--repair", "--model", self.store], [self.a, self.b]

    def count_calls(self, job):
        done = deltafin(*self.prepare(job)[0], env=FAULTS)
        return int(re.search(rb"calls: (\d+)", done.stderr)[1])

    def start(self, command, fault, point):
        """Returns the process once it has reached the fault, or None if it ended before that."""
        process = subprocess.Popen(
            [PROGRAM, *map(str, command)],
            env={**os.environ, **FAULTS, "FAULT": fault, "FAULT_AT": str(point)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        self.addCleanup(process.kill)
        status = os.waitpid(process.pid, os.WUNTRACED)[1]
        if os.WIFSTOPPED(status):
            return process
        process.communicate()
        self.assertEqual(status, 0)
        return None

    def finish(self, process):
        process.send_signal(signal.SIGCONT)
        _, errors = process.communicate(timeout=PATIENCE_S)
        return process.returncode, errors

    def upset(self, kind, mount):
        """Returns the folders that must stay as they are."""
        unplugged = mount.rename(self.shelf / "unplugged")
        if kind == "duplicate":
            shutil.copytree(unplugged, mount)
            return []
        mount.mkdir()
        if kind == "replace":
            (mount / "k3").mkdir()
            (mount / "k3/main.files.1.dat").write_text("someone else's")
        if kind == "backup":
            return [shutil.copytree(unplugged, self.root / "backup")]
        return []

    def is_listed(self, drive):
        """Until then, nothing tells an empty mount point from a folder that the user meant."""
        manifest = self.store / "store.json"
        return manifest.exists() and any(
            Path(entry["path"]) == drive for entry in self.manifest()["drives"]
        )

    def assert_right_or_refused(self):
        file = self.folder / "logits"
        done = deltafin(*self.run_command(), "--logits-out", file)
        self.assertIn(done.returncode, [0, 1], done.stderr)
        if done.returncode == 0:
            self.assertEqual(file.read_bytes(), self.expected)

    def play(self, dice, job, kind, calls):
        # The count varies with the order of the threads, so a late point may never come.
        for _ in range(5):
            command, drives = self.prepare(job)
            fault = "hang" if kind == "hang" else "stop"
            if process := self.start(command, fault, dice.randrange(calls)):
                break
        self.assertIsNotNone(process)
        if kind == "hang":
            process.send_signal(dice.choice([signal.SIGINT, signal.SIGTERM]))
            self.assertNotEqual(self.finish(process)[0], 0)
            self.assert_right_or_refused()
            return command

        drive = dice.choice(drives)
        backups = self.upset(kind, drive.parent)
        before = list(map(digests, backups))
        status, errors = self.finish(process)
        self.assertIn(status, [0, 1], errors)
        self.assert_right_or_refused()
        is_tried_again = dice.random() < 0.5 and self.is_listed(drive)
        if is_tried_again:
            self.assertIn(deltafin(*command, env=FAULTS).returncode, [0, 1])
            self.assert_right_or_refused()
        self.assertEqual(list(map(digests, backups)), before)
        if kind == "replace":
            self.assertEqual((drive / "main.files.1.dat").read_text(), "someone else's")
        # A duplicate that the command was run on again has become the drive.
        if kind != "duplicate" or not (is_tried_again or dice.random() < 0.5):
            shutil.rmtree(drive.parent)
            (self.shelf / "unplugged").rename(drive.parent)
        return command

    def test_no_byte_is_lost_and_no_token_differs(self):
        calls = {job: self.count_calls(job) for job in JOBS}
        for seed in SEEDS:
            job, kind = JOBS[seed % len(JOBS)], UPSETS[seed % len(UPSETS)]
            with self.subTest(seed=seed, job=job, upset=kind):
                command = self.play(random.Random(seed), job, kind, calls[job])
                self.output(*command, env=FAULTS)
                self.assert_whole(env=FAULTS)
