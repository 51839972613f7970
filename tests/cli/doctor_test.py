import json
import random
import shutil

from harness import deltafin
from store_harness import StoreTest, data_files, digests, flip_bit


def zero(path):
    path.write_bytes(bytes(path.stat().st_size))


def halve(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])


DAMAGES = [flip_bit, zero, halve, lambda path: path.unlink()]


class DoctorTest(StoreTest):
    def doctor(self, *args):
        done = deltafin("doctor", "--json", "--model", self.store, *args)
        report = json.loads(done.stdout)
        self.assertEqual(done.returncode, 0 if report["ok"] else 1, done.stderr)
        return report

    def assert_found_and_repaired(self, paths):
        before = digests(self.root)
        problems = self.doctor()["problems"]
        self.assertEqual({problem["path"] for problem in problems}, set(map(str, paths)))
        self.assertTrue(all("doctor --repair" in problem["remedy"] for problem in problems))
        self.assertEqual(digests(self.root), before)
        self.assertTrue(self.doctor("--repair")["ok"])
        self.assert_whole()

    def assert_right_or_refused(self):
        file = self.folder / "logits"
        done = deltafin(*self.run_command(), "--logits-out", file)
        if done.returncode == 0:
            self.assertEqual(file.read_bytes(), self.expected)
        else:
            self.assertEqual(done.returncode, 1)
            self.assertIn(b"doctor --repair", done.stderr)

    def test_the_machine_alone_and_a_checkpoint(self):
        report = json.loads(self.output("doctor", "--json"))
        self.assertEqual((report["ok"], report["model"]), (True, None))
        self.assertGreater(report["machine"]["free_ram_bytes"], 0)
        self.assertIn("has all of its tensors", self.output("doctor", "--model", self.source))
        next(self.source.glob("model-*")).unlink()
        self.assert_fails(1, "safetensors is missing", "doctor", "--model", self.source)

    def test_any_damaged_file_is_found_and_mended_from_the_source(self):
        self.create(a=2, b=1)
        files = [path for path in self.root.rglob("*") if path.is_file()]
        files = sorted(p for p in files if self.source not in p.parents and p.stat().st_size > 0)
        for seed in range(12):
            with self.subTest(seed=seed):
                chance = random.Random(seed)
                suffix = [".dat", ".idx", ".json", ".dat", ".copy"][seed % 5]
                path = chance.choice([path for path in files if path.suffix == suffix])
                DAMAGES[seed % 4](path)
                self.assert_right_or_refused()
                self.assert_found_and_repaired([path])

    def test_mirrors_mend_each_other(self):
        self.create("--copies", "full", "--move", a=1, b=1)
        damaged = data_files(self.a)[::2] + data_files(self.b)[1::2]
        for number, path in enumerate(damaged):
            DAMAGES[number % 4](path)
        self.assertEqual(self.logits(), self.expected)
        self.assert_found_and_repaired(damaged)

    def test_with_no_copy_it_needs_the_true_source(self):
        self.create(a=1)
        path = next(self.a.rglob("main.layer-001.*.dat"))
        zero(path)
        self.assert_fails(1, "a/k3.*main.layer-001.*doctor --repair", *self.run_command())
        moved = self.source.rename(self.root / "moved")
        (problem,) = self.doctor("--repair")["problems"]
        self.assertRegex(problem["remedy"], "no good copy.*is gone.*--from")
        self.assert_fails(2, "another model", "doctor", "--model", self.store, "--from", "mini")
        self.assertTrue(self.doctor("--repair", "--from", moved)["ok"])
        self.assert_whole()

    def test_a_wiped_drive_is_filled_anew(self):
        self.create(a=1, b=1)
        shutil.rmtree(self.a)
        (problem,) = self.doctor("--repair")["problems"]
        self.assertRegex(problem["remedy"], "connect it")
        self.a.mkdir()
        self.assert_found_and_repaired([self.a])

    def test_an_empty_mount_point_is_left_alone_if_it_cannot_be_filled(self):
        self.create("--move", a=1, b=1)
        shutil.rmtree(self.a)
        self.a.mkdir()
        self.assertFalse(self.doctor("--repair")["ok"])
        self.assertEqual(list(self.a.iterdir()), [])

    def test_the_stores_folder_is_rebuilt_from_the_drives(self):
        self.create("--move", a=1, b=1)
        shutil.rmtree(self.store)
        self.store.mkdir()
        shutil.copy(next(self.b.rglob("store.json.copy")), self.store)
        self.assertTrue(self.doctor("--repair")["ok"])
        self.assert_whole()

    def test_a_manifest_may_be_saved_by_any_editor(self):
        self.create(a=1, b=1)
        text = json.dumps(self.manifest(), indent="\t").replace("\n", "\r\n")
        (self.store / "store.json").write_bytes(text.encode("utf-8-sig"))
        self.assert_whole()
