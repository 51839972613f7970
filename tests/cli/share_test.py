"""Stores that hold one host's share."""

import json

from hub_harness import MINI, MINI_BYTES, HubTest
from ranks_harness import run_job
from store_harness import StoreTest, data_bytes, digests


class FolderShareTest(StoreTest):
    def test_holds_only_its_part_and_grows_to_the_whole(self):
        self.assertIn("2/4, without the spine", self.create("--share", "2/4", a=2, b=1))
        quarter = self.census()
        self.assertEqual((quarter["share"], quarter["absent_experts"]), ("2/4", 0))
        self.assertEqual(quarter["spine"]["stored_bytes"], 0)
        self.setup(a=1, c=1)
        self.assertEqual(self.census()["experts"], quarter["experts"])

        self.setup("--share", "2/2")
        half = self.census()["experts"]["original_bytes"]
        self.assertEqual(half, 2 * quarter["experts"]["original_bytes"])
        self.setup("--share", "1/1")
        self.assertEqual(self.census()["experts"]["original_bytes"], 2 * half)
        self.assert_whole()

    def test_alone_it_neither_runs_nor_exports_but_is_planned_for(self):
        for share in ("2/2", "1/2"):
            self.start_anew()
            self.create("--share", share)
            self.assert_fails(1, f"only share {share}.*mpirun", *self.run_command())
            self.assert_fails(
                1, "only share", "export", "--model", self.store, "--to", self.folder / "to"
            )
            self.assertEqual(
                json.loads(self.output("plan", "--json", "--model", self.store))["hosts"], 2
            )

    def test_nothing_is_lost_to_a_smaller_share_or_to_move(self):
        self.assert_fails(
            2, "--move", *self.setup_command("--from", self.source, "--share", "1/2", "--move")
        )
        self.assertEqual(digests(self.source), self.original)
        self.create()
        self.assert_fails(2, "can only grow", *self.setup_command("--share", "1/2"))
        self.assert_fails(
            2, "--share: there is no part 3 of 2", *self.setup_command("--share", "3/2")
        )
        self.assert_whole()

    def test_its_config_is_mended_without_the_source(self):
        self.create("--share", "2/2")
        self.source.rename(self.root / "gone")
        (self.store / "main/config.json").unlink()
        self.output("doctor", "--repair", "--model", self.store)
        self.assertTrue((self.store / "main/config.json").exists())


class HubShareTest(HubTest):
    def logits_of_job(self, models):
        file = self.folder / "logits of job"
        flags = ("--no-prefix-cache", "--prompt-ids", "5,6,7", "--max-new", 3, "--logits-out", file)
        done = run_job(models, "run", *flags)
        self.assertEqual(done.returncode, 0, done.stderr)
        return file.read_bytes(), done.stderr.decode()

    def test_downloads_only_its_part(self):
        self.setup("--full", "--share", "3/4")
        census = self.census()
        self.assertEqual((census["spine"]["stored_bytes"], self.companions()), (0, []))
        # The shards' headers and the index are a large part of so small a model.
        self.assertLess(self.hub.sent_bytes, 0.35 * MINI_BYTES)
        self.assertLess(data_bytes(self.store), 0.3 * MINI_BYTES)
        self.setup("--share", "1/1")
        self.assert_complete()

    def test_downloaded_and_streamed_shares_give_the_checkpoints_logits(self):
        stores = [self.folder / name for name in "abc"]
        for number, mode in enumerate(("--full", "--full", "--stream")):
            self.output("setup", "--model", stores[number], mode, "--share", f"{number + 1}/3")
        self.assertEqual(self.logits_of_job(stores)[0], self.expected)
        self.store = stores[2]
        self.output(*self.command("warm", "--fetch", 10_000))
        self.assertEqual(self.census()["absent_experts"], 0)

        requests = len(self.hub.requests)
        logits, notes = self.logits_of_job([MINI, *stores])
        self.assertEqual((logits, len(self.hub.requests)), (self.expected, requests))
        self.assertIn("unverified bytes", notes)
