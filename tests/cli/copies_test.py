"""Copies, backups and lost parts of a store: nothing that another needs is touched."""

import itertools
import json
import os
import pty
import shutil
import subprocess
import tarfile
import time

from checkpoints import add_snapshot, shards
from harness import DATA, PROGRAM, TINY, deltafin
from hub_harness import MINI, HubTest
from store_harness import StoreTest, data_files, date_back, digests, flip_bit, forget_compactions


class CopyTest(StoreTest):
    def setUp(self):
        super().setUp()
        self.create("--move", a=1, b=1)
        self.first = self.store

    def held(self):
        return [digests(folder) for folder in (self.a, self.b)]

    def test_a_copy_gets_drives_of_its_own(self):
        before = self.held()
        self.store = shutil.copytree(self.first, self.root / "copy")
        self.assertEqual(self.logits(), self.expected)
        self.setup(c=1)
        self.assertEqual(self.held(), before)
        self.assert_whole()
        self.store = self.first
        self.assert_whole()

    def test_a_copy_that_names_the_originals_drive_only_adds_to_it(self):
        self.store = shutil.copytree(self.first, self.root / "copy")
        self.assert_fails(1, "is a copy of .*store", *self.setup_command("--copies", "full"))
        self.setup(a=1, c=2)
        self.assert_whole()
        self.store = self.first
        self.assert_whole()

    def test_the_original_is_safe_after_it_has_moved_too(self):
        before = self.held()
        for place in ["renamed", "far/away"]:
            copy = shutil.copytree(self.first, self.root / f"copy of {place[:3]}")
            (self.root / "far").mkdir(exist_ok=True)
            moved = self.first.rename(self.root / place)
            self.output("setup", "--model", copy, "--drive", self.c)
            self.assertEqual(self.held(), before)
            moved.rename(self.first)

    def test_a_copy_of_a_store_of_version_01_leaves_the_original_whole(self):
        with tarfile.open(DATA / "formats/0.1.tar.xz") as tar:
            tar.extraction_filter = getattr(tarfile, "data_filter", None)
            tar.extractall(self.folder / "old")
        old = self.folder / "old/store"
        manifest = json.loads((old / "store.json").read_text())
        for drive in manifest["drives"]:
            drive["path"] = str(shutil.move(old / drive["path"], self.folder / drive["id"]))
        (old / "store.json").write_text(json.dumps(manifest))
        expected = self.logits(old)
        copy = shutil.copytree(old, self.folder / "old/copy")
        self.output("setup", "--model", copy, "--drive", self.c)
        self.assertEqual([self.logits(old), self.logits(copy)], [expected] * 2)

    def assert_harms_nothing(self, original, *flags):
        """The store is given other drives in every way, and is then deleted."""
        before = self.held()
        deltafin(*self.setup_command(*flags, a=1, b=1))
        deltafin("doctor", "--repair", "--model", self.store)
        self.setup(a=1, c=1)
        self.setup(c=1)
        self.assert_whole()
        self.assertEqual(self.held(), before)
        shutil.rmtree(self.store)
        shutil.rmtree(self.c)
        self.store = original
        self.assert_whole()
        self.setup(c=1)
        self.assertEqual(self.held(), [{}, {}])

    def hide(self):
        (self.root / "far").mkdir()
        return self.first.rename(self.root / "far/away")

    def test_a_copy_in_the_originals_place(self):
        original = self.first.rename(self.root / "store.orig")
        shutil.copytree(original, self.store)
        self.assert_harms_nothing(original)

    def test_a_copy_in_the_place_of_an_original_that_is_out_of_sight(self):
        original = self.hide()
        shutil.copytree(original, self.store)
        self.assert_harms_nothing(original)

    def test_a_copy_of_an_original_that_is_out_of_sight(self):
        original = self.hide()
        self.store = shutil.copytree(original, self.root / "copy")
        self.assert_harms_nothing(original)

    def test_a_copy_of_an_original_of_version_01_that_is_out_of_sight(self):
        self.date_back()
        original = self.hide()
        self.store = shutil.copytree(original, self.root / "copy")
        for path in [*self.a.rglob("*"), *self.b.rglob("*")]:
            path.chmod(0o755)  # Now they have changed since the copy was made.
        self.assert_harms_nothing(original)

    def test_a_copy_that_has_the_originals_inode(self):
        manifest = self.manifest()
        original = self.hide()
        self.store = shutil.copytree(original, self.root / "copy")
        mark = int(manifest["home"]["mark"], 16)
        self.assertNotEqual(mark, original.stat().st_ino)
        # As if the original had had the copy's number, and its own time of birth.
        manifest["home"]["mark"] = (
            f"{mark ^ original.stat().st_ino ^ self.store.stat().st_ino:016x}"
        )
        for spare in [self.store / "store.json", *self.root.glob("?/k3/*/store.json.copy")]:
            spare.write_text(json.dumps(manifest))
        before = self.held()
        self.setup(c=1)
        self.assertEqual(self.held(), before)

    def test_a_store_that_adopts_the_data_of_one_that_is_out_of_sight(self):
        original = self.hide()
        self.store = self.root / "new"
        self.assert_harms_nothing(original, "--from", TINY)

    def test_no_source_is_deleted_for_data_that_may_be_another_stores(self):
        self.hide()
        self.store = self.root / "new"
        source = shutil.copytree(TINY, self.root / "again")
        command = self.setup_command("--from", source, "--move", a=1, b=1)
        self.assertIn(b"nothing is deleted", deltafin(*command).stderr)
        self.assertEqual(digests(source), self.original)
        self.output(*command, "--take-over")
        self.assertEqual(shards(source), [])

    def test_a_store_of_version_01_is_found_beside_its_copy_and_beside_a_new_store(self):
        self.date_back()
        copy = shutil.copytree(self.first, self.root / "copy")
        self.assertIn(b"cannot be checked as a backup", deltafin("doctor", "--model", copy).stderr)
        self.store = self.root / "new"
        self.setup("--from", TINY, a=1, b=1)
        self.assertEqual(len(list(self.a.iterdir())), 2)

    def test_a_store_that_has_moved_still_clears_its_drives(self):
        self.store = self.first.rename(self.root / "moved")
        self.setup(c=1)
        self.assertEqual(self.held(), [{}, {}])
        self.assert_whole()

    def test_a_copy_takes_over_once_the_original_is_deleted(self):
        self.store = shutil.copytree(self.first, self.root / "copy")
        shutil.rmtree(self.first)
        self.assertIn(b"--take-over", deltafin("doctor", "--model", self.store).stderr)
        self.setup("--take-over", "--copies", "full")
        self.setup(b=1)
        self.assertEqual(digests(self.a), {})
        self.assert_whole()

    def test_doctor_checks_a_backups_own_drives(self):
        backup = shutil.copytree(self.root, self.folder / "backup").resolve()
        before = self.held()
        self.output("doctor", "--model", backup / "store")
        damaged = data_files(backup / "a")[0]
        flip_bit(damaged)
        report = json.loads(deltafin("doctor", "--json", "--model", backup / "store").stdout)
        self.assertEqual([problem["path"] for problem in report["problems"]], [str(damaged)])
        flip_bit(damaged)
        self.output("setup", "--model", backup / "store", "--drive", backup / "b/k3")
        self.assertEqual(self.held(), before)

    def test_doctor_says_that_it_cannot_check_a_backup_without_its_drives(self):
        copy = shutil.copytree(self.first, self.folder / "backup")
        before = self.held()
        for flags in [[], ["--repair"]]:
            done = deltafin("doctor", "--model", copy, *flags)
            self.assertEqual(done.returncode, 1)
            self.assertIn(b"cannot be checked as a backup", done.stderr)
        self.assertEqual(self.held(), before)

    def test_nor_does_it_pass_one_after_the_original_has_moved(self):
        copy = shutil.copytree(self.first, self.folder / "backup")
        self.hide()
        done = deltafin("doctor", "--json", "--model", copy)
        self.assertEqual((done.returncode, json.loads(done.stdout)["ok"]), (1, False))
        self.assertIn(b"cannot be checked as a backup", done.stdout)

    def test_a_copy_of_a_backups_folder_leaves_the_backups_drives(self):
        backup = shutil.copytree(self.root, self.folder / "backup")
        before = [digests(backup / drive) for drive in "ab"]
        self.store = shutil.copytree(backup / "store", backup / "copy")
        self.setup(c=1)
        self.assertEqual([digests(backup / drive) for drive in "ab"], before)
        self.assert_whole()

    def test_a_copy_of_a_store_of_version_01_whose_disks_were_exchanged_since(self):
        self.date_back()
        self.store = shutil.copytree(self.first, self.root / "copy", copy_function=shutil.copy)
        time.sleep(0.05)  # File times move in steps.
        for drive in (self.a, self.b):
            shutil.copytree(drive.rename(self.root / "old"), drive, copy_function=shutil.copy)
            shutil.rmtree(self.root / "old")
        before = self.held()
        self.setup(c=1)
        self.assertEqual(self.held(), before)

    def test_a_store_of_version_01_owns_a_drive_that_was_filled_anew(self):
        self.date_back()
        time.sleep(0.05)  # File times move in steps.
        shutil.copytree(self.b.rename(self.root / "old"), self.b, copy_function=shutil.copy)
        self.setup(c=1)
        self.assertEqual(self.held(), [{}, {}])

    def test_there_is_nothing_to_take_over_in_a_mistyped_folder(self):
        self.store = self.root / "stroe"
        command = self.setup_command("--take-over", "--from", TINY)
        self.assert_fails(2, "nothing to take over", *command)
        self.assertFalse(self.store.exists())

    def test_a_backup_of_a_missing_drive_is_read_but_never_changed(self):
        backup = shutil.copytree(self.a.parent, self.root / "backup of a")
        shutil.rmtree(self.a)
        before = digests(backup)
        self.assertEqual(self.logits(), self.expected)
        self.assert_fails(1, "may be a backup", *self.setup_command("--copies", "full"))
        self.setup(b=1, c=1)
        self.assertEqual(digests(backup), before)
        self.assert_whole()

    def test_the_store_is_adopted_when_its_folder_is_gone(self):
        before = data_files(self.root)
        for flags in [["--from", self.source, "--move"], []]:
            shutil.rmtree(self.store)
            self.setup(*flags, a=1, b=1)
            self.assertEqual(data_files(self.root), before)
            self.assert_whole()

    def test_another_model_on_the_same_drives_leaves_an_orphan_alone(self):
        before = data_files(self.root)
        shutil.rmtree(self.store)
        done = deltafin(*self.setup_command("--from", "mini", a=1, b=1))
        self.assertEqual(done.returncode, 0)
        self.assertIn(b"are left alone", done.stderr)
        self.assertLess(set(before), set(data_files(self.root)))

    def answer(self, text, *args, **rates):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        os.write(ours, text)
        command = [PROGRAM, *map(str, self.setup_command(*args, **rates))]
        return subprocess.run(command, stdin=theirs, capture_output=True, check=False)

    def test_a_terminal_is_asked_before_a_drive_leaves(self):
        before = digests(self.root)
        done = self.answer(b"\n", c=1)
        self.assertEqual((done.returncode, digests(self.root)), (2, before))
        self.assertRegex(done.stderr.decode(), r"(?s)leave .*a/k3 and .*b/k3.*--add-drive")
        self.assertEqual(self.answer(b"y\n", b=1, c=1).returncode, 0)
        self.assertEqual(self.answer(b"", "--yes", c=1).returncode, 0)
        self.assertEqual(self.held(), [{}, {}])

    def test_adding_a_drive(self):
        for _ in range(2):
            self.assertEqual(self.answer(b"", "--add-drive", f"{self.c}:2").returncode, 0)
            shares = [drive["share"] for drive in self.manifest()["drives"]]
            self.assertEqual(shares, [0.25, 0.25, 0.5])
        self.assert_whole()


class LostPartTest(StoreTest):
    def test_setup_mends_lost_files_or_fails(self):
        self.create(a=1, b=1)
        data_files(self.a)[2].unlink()
        os.truncate(data_files(self.b)[4], 4096)
        (self.store / "main/config.json").unlink()
        source = self.source.rename(self.root / "away")
        done = deltafin(*self.setup_command())
        self.assertEqual(done.returncode, 1)
        self.assertIn(b"cannot be mended", done.stderr)
        self.setup("--from", source)
        self.assert_whole()

    def test_an_empty_mount_point_is_not_taken_for_a_new_drive(self):
        self.create(a=1, b=1)
        shutil.rmtree(self.a)
        self.assert_fails(1, "a/k3 is missing; mount", *self.setup_command("--move", a=1, b=1))
        self.assertEqual(digests(self.source), self.original)
        self.assertFalse(self.a.exists())

    def test_nor_is_it_when_its_drive_is_mounted_elsewhere(self):
        self.create(a=1, b=1)
        self.a.parent.rename(self.root / "a 1")
        self.assert_fails(1, "is now at .*a 1", *self.setup_command("--move", a=1, b=1))
        self.assertFalse(self.a.parent.exists())

    def test_a_copy_does_not_own_data_that_is_linked_into_the_store(self):
        self.create("--move")
        inside = next(self.store.glob("deltafin-*"))
        inside.symlink_to(inside.rename(self.root / "data"))
        copy = shutil.copytree(self.store, self.root / "copy", symlinks=True)
        self.output("setup", "--model", copy, "--drive", self.c)
        self.assert_whole()

    def test_a_drive_that_leaves_keeps_the_users_files(self):
        self.create(a=1)
        mine = next(self.a.iterdir()) / "my.dat"
        mine.write_text("mine")
        self.setup(b=1)
        self.assertEqual(list(mine.parent.iterdir()), [mine])

    def test_repair_does_not_fill_the_disk_under_a_mount_point(self):
        self.create(a=1, b=1)
        manifest = self.manifest()
        manifest["drives"][0]["mount"] = str(self.a)
        (self.store / "store.json").write_text(json.dumps(manifest))
        shutil.rmtree(next(self.a.iterdir()))
        self.assertEqual(deltafin("doctor", "--repair", "--model", self.store).returncode, 1)
        self.assertEqual(list(self.a.iterdir()), [])

    def test_a_move_keeps_blobs_that_another_snapshot_has(self):
        cache, model = self.root / "hub", self.source
        self.source = add_snapshot(cache, model)
        own = shards(self.source)[0].resolve()
        shards(model)[0].unlink()
        other = add_snapshot(cache, model, "b" * 40)
        before = digests(other)
        self.create("--move", a=1)
        self.assertEqual((digests(other), shards(self.source)), (before, []))
        self.assertFalse(own.exists())
        self.assert_whole()


class HubCopyTest(HubTest):
    PROMPTS = ("11,222,33,444,55,66,777,88", "900,12,345,678,91,23,45,67")

    def test_a_lost_folder_costs_no_download(self):
        self.setup("--full", *self.drives(a=1, b=1))
        shutil.rmtree(self.store)
        self.store = self.store.with_name("elsewhere")
        requests = len(self.hub.requests)
        self.setup(*self.drives(a=1, b=1))
        self.assertEqual(len(self.hub.requests), requests)
        self.assert_complete()

    def test_doctor_records_the_home_of_a_store_of_version_01(self):
        self.setup("--full", *self.drives(a=1))
        date_back(self.store)
        self.output(*self.command("doctor"))
        self.assertIn("home", json.loads((self.store / "store.json").read_text()))

    def test_a_copy_of_a_streamed_store_fetches_nothing_onto_the_originals_drives(self):
        self.setup("--stream", *self.drives(a=1))
        before = digests(self.folder / "a")
        copy = shutil.copytree(self.store, self.folder / "copy")
        done = deltafin(*self.run_command(copy))
        self.assertEqual((done.returncode, digests(self.folder / "a")), (1, before))
        self.assertIn(b"is a copy of", done.stderr)

    def hide_and_copy(self):
        copy = shutil.copytree(self.store, self.folder / "copy")
        (self.folder / "far").mkdir()
        self.store = self.store.rename(self.folder / "far/away")
        return copy

    def outgrow(self):
        """Evicts until indexes have been written anew, and then fetches every expert."""
        for ids in self.PROMPTS:
            self.logits(ids=ids)
        self.setup("--full")

    def begin_capped(self, *drives):
        self.setup("--stream", "--cap", "1600K", *drives)
        self.logits()

    def test_a_copy_and_its_hidden_original_fetch_in_turn(self):
        self.setup("--stream", *self.drives(a=1))
        copy = self.hide_and_copy()
        for store, ids in zip([copy, self.store], self.PROMPTS, strict=True):
            self.logits(store, ids=ids)
        for store, ids in itertools.product([copy, self.store], self.PROMPTS):
            logits = self.logits(store, ids=ids, env={"HF_HUB_OFFLINE": "1"})
            self.assertEqual(logits, self.logits(MINI, ids=ids))

    def test_repairing_a_stale_copy_leaves_its_hidden_original_whole(self):
        self.begin_capped(*self.drives(a=1, b=1))
        copy = self.hide_and_copy()
        self.outgrow()
        self.store = (self.folder / "far").rename(self.folder / "further") / "away"
        before = [digests(self.folder / drive) for drive in "ab"]
        deltafin("doctor", "--repair", "--model", copy)
        self.assertEqual([digests(self.folder / drive) for drive in "ab"], before)
        self.assert_complete()

    def test_an_old_backup_of_the_folder_costs_no_expert(self):
        self.begin_capped(*self.drives(a=1, b=1))
        backup = shutil.copytree(self.store, self.folder / "backup")
        self.outgrow()
        for is_new_folder, runs_first in itertools.product([False, True], repeat=2):
            with self.subTest(is_new_folder=is_new_folder, runs_first=runs_first):
                if is_new_folder:
                    shutil.rmtree(self.store)
                shutil.copytree(backup, self.store, dirs_exist_ok=True)
                if runs_first:
                    self.logits(ids=self.PROMPTS[0])
                self.output(*self.command("doctor", "--repair"))
                self.assert_complete()

    def test_nor_does_one_of_a_store_of_version_01(self):
        self.begin_capped(*self.drives(a=1, b=1))
        backup = shutil.copytree(self.store, self.folder / "backup")
        self.outgrow()
        shutil.copytree(backup, self.store, dirs_exist_ok=True)
        for index in self.folder.rglob("*.idx"):
            forget_compactions(index)
        self.output(*self.command("doctor", "--repair"))
        self.assert_complete()

    def test_an_old_spare_does_not_win_by_the_experts_that_are_still_in_place(self):
        """As when a kill comes between the compaction of an index and that of its spares."""
        self.begin_capped(*self.drives(a=1))
        old = shutil.copytree(self.folder / "a", self.folder / "far/away/a")
        for ids in self.PROMPTS:
            self.logits(ids=ids)
        shutil.copytree(old, self.folder / "a", dirs_exist_ok=True)
        before = digests(self.store / "index")
        self.setup()
        self.assertEqual(digests(self.store / "index"), before)

    def test_full_makes_the_copies_that_an_absent_drive_missed(self):
        self.setup("--stream", "--copies", "full", *self.drives(a=1, b=1))
        (self.folder / "far/away").mkdir(parents=True)
        away = (self.folder / "b").rename(self.folder / "far/away/drive")
        self.logits()
        away.rename(self.folder / "b")
        self.setup("--full")
        shutil.rmtree(self.folder / "a")
        self.assertEqual(self.logits(env={"HF_HUB_OFFLINE": "1"}), self.expected)

    def test_a_copy_made_of_hard_links_writes_nothing_into_the_original(self):
        self.begin_capped()
        copy = shutil.copytree(self.store, self.folder / "copy", copy_function=os.link)
        before = digests(self.store)
        done = deltafin(*self.run_command(copy, self.PROMPTS[0]))
        self.assertEqual((done.returncode, digests(self.store)), (1, before))
        self.assertIn(b"is a copy of", done.stderr)
        self.logits(ids=self.PROMPTS[1])

    def test_a_restored_folder_learns_of_the_experts_that_were_fetched_since(self):
        self.setup("--stream", *self.drives(a=1))
        backup = shutil.copytree(self.store, self.folder / "backup")
        self.logits()
        shutil.rmtree(self.store)
        backup.rename(self.store)
        self.assert_fails(1, "older than the data", *self.command("setup", "--take-over"))
        self.output(*self.command("doctor", "--repair"))
        self.setup("--take-over")
        self.assertEqual(self.logits(env={"HF_HUB_OFFLINE": "1"}), self.expected)
