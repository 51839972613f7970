"""What `benchmark drives` reports. A busy machine only lowers rates, so none has a lower bound."""

import json

from harness import TINY, ProgramTest, deltafin

COMMAND = ("benchmark", "drives")


class BenchmarkDrivesTest(ProgramTest):
    def make_drive(self, name):
        (self.folder / name).mkdir()
        return self.folder / name

    def test_the_ladder_adds_paced_drives_fastest_first_and_leaves_nothing(self):
        slow, fast = self.make_drive("slow"), self.make_drive("fast")
        flags = ("--drive", f"{slow}:0.1", "--drive", f"{fast}:0.3", "--json")
        report = json.loads(self.output(*COMMAND, *flags))

        drives = [(drive["path"], drive["pace_gb_s"]) for drive in report["drives"]]
        self.assertEqual(drives, [(str(slow), 0.1), (str(fast), 0.3)])
        for drive in report["drives"]:
            self.assertLessEqual(drive["alone_gb_s"], drive["pace_gb_s"])
        self.assertEqual([rung["drives"] for rung in report["ladder"]], [1, 2])
        for rung, summed in zip(report["ladder"], (0.3, 0.4), strict=True):
            self.assertAlmostEqual(rung["summed_gb_s"], summed)
            self.assertTrue(0 < rung["gb_s"] <= summed, rung)
            self.assertAlmostEqual(rung["share"], rung["gb_s"] / summed)
            self.assertAlmostEqual(rung["roof_tok_s"], rung["gb_s"] / 25.83, places=4)
        self.assertGreater(report["checksum_gb_s"], 0)
        self.assertEqual([*slow.iterdir(), *fast.iterdir()], [])

    def test_a_checkpoint_is_read_in_place_and_an_unreached_pace_is_noted(self):
        done = deltafin(*COMMAND, "--model", TINY, "--pace", "900")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stdout.decode(), r"900\.000 .*tiny-k3\n")
        self.assertRegex(done.stdout.decode(), r"\n +1 +900\.000 +[\d.]+ +[\d.]+%")
        self.assertIn(b"does not reach its pace", done.stderr)

    def test_wrong_arguments_are_explained(self):
        drive = self.make_drive("drive")
        self.assert_fails(2, "2 rates for 1 drive;", *COMMAND, "--drive", drive, "--pace", "1,2")
        self.assert_fails(2, "2 rates for 1 drive;", *COMMAND, "--model", TINY, "--pace", "1,2")
        self.assert_fails(2, "not both", *COMMAND, "--drive", f"{drive}:1", "--pace", "1")
        self.assert_fails(1, "absent is not a folder", *COMMAND, "--drive", drive / "absent")
