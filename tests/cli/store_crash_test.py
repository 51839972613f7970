"""Stops each command at seeded points. DELTAFIN_EVERY_FAULT=1 tries all of them."""

import os
import random
import re
import shutil
import signal
import subprocess

from harness import PROGRAM, deltafin
from store_harness import FAULTS, StoreTest, codable_tiny, data_files, digests
from store_reader import CODED, read_experts

SAMPLED_POINTS = 8


class CrashTest(StoreTest):
    checkpoint = codable_tiny()

    def quickly(self, command):
        """Returns how many calls changed files."""
        done = deltafin(*command, env=FAULTS)
        self.assertEqual(done.returncode, 0, done.stderr)
        return int(re.search(rb"calls: (\d+)", done.stderr)[1])

    def each_fault(self, prepare, command, samples=SAMPLED_POINTS):
        """Yields after each fault, with a subtest's label."""
        self.start_anew()
        prepare()
        calls = self.quickly(command)
        for fault in ["kill", "full"]:
            points = range(calls)
            if not os.environ.get("DELTAFIN_EVERY_FAULT"):
                points = [*random.Random(fault).sample(points, samples), calls - 1]
            for point in points:
                self.start_anew()
                prepare()
                done = deltafin(*command, env={**FAULTS, "FAULT": fault, "FAULT_AT": str(point)})
                if fault == "kill":
                    self.assertEqual(done.returncode, -signal.SIGKILL, point)
                elif done.returncode != 0:  # The last calls need no room.
                    self.assertEqual(done.returncode, 1, point)
                    self.assertIn(b"No space left on device", done.stderr)
                yield f"{fault} at call {point}"

    def assert_finishes(self, command):
        self.quickly(command)
        self.assert_whole(env=FAULTS)
        groups = len(self.manifest()["models"][0]["contents"]["groups"])
        drives = len(self.manifest()["drives"])
        self.assertEqual(len(data_files(self.root)), groups * drives)
        self.assertEqual(len(list(self.root.rglob("deltafin-*"))), drives)
        self.assertEqual(list(self.root.rglob("*.new")), [])

    def creation(self, *args, form="coded"):
        flags = ("--from", self.source, "--workers", 1, "--experts", form)
        return self.setup_command(*flags, *args, a=2, b=1)

    def test_setup_with_move(self):
        command = self.creation("--move")
        for label in self.each_fault(lambda: None, command):
            with self.subTest(label):
                done = deltafin(*self.run_command())
                self.assertIn(done.returncode, [0, 1], done.stderr)
                self.assert_finishes(command)
                self.assertEqual(list(self.source.glob("model-*")), [])

    def test_replacing_without_a_source(self):
        command = self.setup_command("--workers", 1, "--copies", "10%", b=1, c=3)
        for label in self.each_fault(lambda: self.quickly(self.creation("--move")), command):
            with self.subTest(label):
                self.assertEqual(self.logits(), self.expected)
                self.assert_finishes(command)

    def assert_recodes(self, before, after):
        command = self.setup_command("--workers", 1, "--experts", after)
        creation = self.creation("--move", form=before)
        for label in self.each_fault(lambda: self.quickly(creation), command, samples=3):
            with self.subTest(label):
                self.assertEqual(self.logits(), self.expected)
                if any(expert.form == CODED for expert in read_experts(self.store)):
                    for path in self.root.rglob("store.json*"):
                        self.assertTrue(path.suffix == ".new" or '"version": 2' in path.read_text())
                # A recode has begun once the manifest is saved, and then needs no flag.
                form = self.manifest().get("expert_form", "plain")
                self.assert_finishes(self.setup_command())
                self.assertEqual(self.census()["coded_experts"], 344 if form == "coded" else 0)
                self.assertEqual(self.manifest()["version"], 2 if form == "coded" else 1)

    def test_coding_without_a_source(self):
        self.assert_recodes("plain", "coded")

    def test_going_back_to_plain_without_a_source(self):
        self.assert_recodes("coded", "plain")

    def test_a_recode_checks_its_room_at_first_and_before_each_layer(self):
        self.quickly(self.creation("--move", form="plain"))
        before = digests(self.root)
        command = self.setup_command("--experts", "coded")
        tight = {**FAULTS, "FAULT": "tight"}
        self.assert_fails(1, "free some space", *command, env={**tight, "FAULT_AT": "0"})
        self.assertEqual(digests(self.root), before)
        done = deltafin(*command, env={**tight, "FAULT_AT": "30"})
        self.assertRegex(done.stderr.decode(), "to write main.layer-.*A running model keeps")
        self.assertIn("Recoding is not finished", self.output("doctor", "--model", self.store))
        self.assert_finishes(self.setup_command())

    def test_changing_ones_mind_after_a_crash(self):
        self.quickly(self.creation("--move"))
        fault = {**FAULTS, "FAULT": "kill", "FAULT_AT": "120"}
        self.assertLess(deltafin(*self.setup_command(c=1), env=fault).returncode, 0)
        self.assertTrue(data_files(self.a) and data_files(self.c))
        self.assert_finishes(self.setup_command(a=1, b=1))

    def test_export(self):
        out = self.root / "out"
        command = ["export", "--model", self.store, "--to", out]
        for label in self.each_fault(lambda: self.quickly(self.creation()), command):
            with self.subTest(label):
                whole = {(n, sha) for n, sha in digests(out).items() if not n.endswith("partial")}
                self.assertLessEqual(whole, set(self.original.items()))
                self.quickly(command)
                self.assertEqual(digests(out), self.original)

    def test_repair(self):
        def damage():
            self.quickly(self.creation())
            shutil.rmtree(next(self.a.iterdir()))
            shutil.rmtree(self.store / "index")

        command = ["doctor", "--repair", "--model", self.store]
        for label in self.each_fault(damage, command):
            with self.subTest(label):
                self.assert_finishes(command)

    def test_two_processes(self):
        self.quickly(self.creation("--move"))
        command = self.setup_command(b=1, c=1)
        writer = subprocess.Popen(
            [PROGRAM, *map(str, command)],
            env={**os.environ, **FAULTS, "FAULT": "stop", "FAULT_AT": "150"},
            stdout=subprocess.DEVNULL,
        )
        self.addCleanup(writer.kill)
        self.assertTrue(os.WIFSTOPPED(os.waitpid(writer.pid, os.WUNTRACED)[1]))
        self.assert_fails(1, "another setup or doctor", *self.setup_command(a=1))
        self.assert_fails(1, "another setup or doctor", "doctor", "--repair", "--model", self.store)
        self.assertEqual(self.logits(), self.expected)
        writer.send_signal(signal.SIGCONT)
        while writer.poll() is None:
            self.assertEqual(self.logits(), self.expected)
        self.assertEqual(writer.returncode, 0)
        self.assert_whole()
