"""Stops an import with --move again and again. DELTAFIN_SEEDS=N tries more seeds."""

import json
import os
import random
import shutil
import signal

from harness import deltafin
from hub_harness import MINI
from import_harness import ImportTest, scatter, write_upstream

SEEDS = range(int(os.environ.get("DELTAFIN_SEEDS", 1)))


class ImportCrashTest(ImportTest):
    def each_seed(self):
        for seed in SEEDS:
            for folder in [self.store, self.root.parent, self.folder / "a", self.folder / "b"]:
                shutil.rmtree(folder, ignore_errors=True)
            write_upstream(MINI, self.root)
            yield random.Random(seed)

    def kill_until_done(self, dice, command, most_calls, **variables):
        """Later runs may go further, so that one ends. Returns the experts that each left."""
        left = []
        while True:
            point = dice.randrange(most_calls * (len(left) + 4) // 4)
            done = deltafin(*command, env={**variables, "FAULT": "kill", "FAULT_AT": str(point)})
            left.append(len({file.name for file in self.root.parent.rglob("*.bin")}))
            if 0 < left[-1] < len(self.files):  # The hub must not make up for a lost expert.
                report = deltafin(*self.command("doctor", "--json"), env=self.offline).stdout
                self.assertLessEqual(json.loads(report)["store"]["absent_experts"], left[-1])
            if done.returncode == 0:
                return left
            self.assertEqual(done.returncode, -signal.SIGKILL, done.stderr)

    def command_with_two_folders(self, dice):
        second = scatter(self.files[::2], self.root.parent / "b")
        scatter(self.files[1:200:2], second, shutil.copy)
        form = dice.choice(["plain", "coded"])
        return self.command("setup", "--from", second, "--move", "--experts", form)

    def assert_was_half_gone(self, left):
        self.assertTrue(any(0 < count < len(self.files) for count in left), left)
        self.assertEqual(left[-1], 0)

    def test_upstream(self):
        for dice in self.each_seed():
            command = [*self.command_with_two_folders(dice), "--from", self.root]
            left = self.kill_until_done(dice, [*command, *self.drives(a=2, b=1)], 400)
            self.assert_was_half_gone(left)
            self.assert_complete()

    def test_only_experts(self):
        for dice in self.each_seed():
            command = [*self.command_with_two_folders(dice), "--from", self.root / "k3-experts"]
            self.assert_was_half_gone(self.kill_until_done(dice, command, 500))
            self.assert_complete()

    def test_it_ends_offline_without_dspark(self):
        command, point = self.importing("--move"), 300
        while self.files[0].exists():
            shutil.rmtree(self.store, ignore_errors=True)
            point *= 2
            done = deltafin(*command, env={"FAULT": "kill", "FAULT_AT": str(point)})
            self.assertEqual(done.returncode, -signal.SIGKILL, done.stderr)
        self.assertIn("is ready", self.output(*command, env=self.offline))
        self.assertEqual(self.logits(env=self.offline), self.expected)

    def test_offline_and_then_the_check(self):
        for dice in self.each_seed():
            command = [*self.command_with_two_folders(dice), "--from", self.root]
            self.assert_was_half_gone(self.kill_until_done(dice, command, 400, **self.offline))
            self.assertEqual(self.logits(), self.expected)
            self.assertGreater(len(self.kill_until_done(dice, self.command("setup"), 30)), 1)
            self.assert_complete()
