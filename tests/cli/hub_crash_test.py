"""A hub that misbehaves, kills and full disks, together. DELTAFIN_SEEDS=N tries more seeds."""

import os
import random
import shutil
import signal
from collections import Counter

from harness import deltafin
from hub_harness import HubTest

from tools.mock_hub.faults import ALL, Faults

SEEDS = range(int(os.environ.get("DELTAFIN_SEEDS", 2)))
# Nothing can show that a part of a shard is wrong.
DETECTABLE_IN_PARTS = [kind for kind in ALL if kind != "wrong-bytes"]


class HubCrashTest(HubTest):
    def setUp(self):
        super().setUp()
        self.set_environment(HF_HUB_DOWNLOAD_TIMEOUT="1")
        self.met = Counter()

    def misbehave(self, seed, kinds):
        self.met += self.hub.faults.counts
        self.hub.faults = Faults(seed, kinds, rate=0.1)

    def each_seed(self):
        for seed in SEEDS:
            for name in ["store", "a", "b"]:
                shutil.rmtree(self.folder / name, ignore_errors=True)
            yield seed, random.Random(seed)

    def upset(self, dice, command, calls):
        """Stops the command twice, within its next so many calls that change files."""
        for fault in ["kill", "full"]:
            point = str(dice.randrange(*calls))
            done = deltafin(*command, env={"FAULT": fault, "FAULT_AT": point})
            if done.returncode == 0:
                continue
            self.met[fault] += 1
            self.assertEqual(
                done.returncode, -signal.SIGKILL if fault == "kill" else 1, done.stderr
            )
            if fault == "full":
                self.assertIn(b"No space left on device", done.stderr)

    def assert_met(self, kinds):
        self.misbehave(0, [])
        self.assertEqual(set(self.met), {*kinds, "kill", "full"})

    def test_full(self):
        command = self.command("setup", "--full", "--experts", "coded", *self.drives(a=2, b=1))
        for seed, dice in self.each_seed():
            with self.subTest(seed):
                self.misbehave(seed, ALL)
                self.upset(dice, command, (0, 200))
                self.upset(dice, command, (20, 200))
                self.output(*command)
                self.assert_complete()
        self.assert_met(ALL)

    def test_stream_and_then_full(self):
        for seed, dice in self.each_seed():
            form = ["plain", "coded"][seed % 2]
            command = self.command("setup", "--stream", "--experts", form, *self.drives(a=2, b=1))
            with self.subTest(seed):
                self.misbehave(seed, DETECTABLE_IN_PARTS)
                self.upset(dice, command, (100, 260))
                self.output(*command)
                self.upset(dice, self.run_command(), (0, 4))
                self.assertEqual(self.logits(), self.expected)
                self.census()

                self.misbehave(seed, ALL)
                self.upset(dice, self.command("setup", "--full"), (0, 40))
                self.setup("--full")
                self.assert_complete()
        self.assert_met(ALL)

    def test_the_upgrade_replaces_wrong_bytes_that_were_streamed(self):
        self.setup("--stream")
        self.hub.faults = Faults(0, ["wrong-bytes"], rate=0.1)
        self.output(*self.command("warm", "--fetch", 40))
        self.assertGreater(self.hub.faults.counts["wrong-bytes"], 0)
        self.hub.faults = Faults()
        self.assertIn(b"fetched again", deltafin(*self.command("setup", "--full")).stderr)
        self.assert_complete()
