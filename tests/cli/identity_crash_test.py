"""Weights are known by their bytes: for prefixes, for setup, and while a model runs."""

import json
import os
import shutil
import tarfile

from checkpoints import (
    add_download_notes,
    add_snapshot,
    pad,
    shards,
    tune,
    write_zeros,
)
from harness import DATA, TINY, deltafin
from hub_harness import MINI, HubTest
from server_harness import Server, chat
from store_harness import FAULTS, StoreTest, data_files, digests

from tools.mock_hub.faults import Faults


def ask(test, model, *flags, ids="5,6,7"):
    """With saved prefixes. Returns the statistics, the logits and the notices."""
    logits = test.folder / "asked"
    done = deltafin(
        *("run", "--model", model, "--prompt-ids", ids, "--max-new", 3, "--json", *flags),
        *("--cache-dir", test.folder / "prefixes", "--logits-out", logits),
        prefixes=True,
    )
    test.assertEqual(done.returncode, 0, done.stderr)
    return json.loads(done.stdout)["stats"], logits.read_bytes(), done.stderr.decode()


class InPlaceTest(StoreTest):
    def test_checkpoints_with_equal_times_share_no_prefix(self):
        for is_large in [False, True]:
            with self.subTest(is_large):
                self.start_anew()
                other = shutil.copytree(self.source, self.root / "other")
                tune(other)
                for model in [self.source, other]:
                    if is_large:
                        pad(model)
                    for path in model.iterdir():
                        os.utime(path, (1, 1))
                ask(self, self.source)
                self.assertEqual(ask(self, self.source)[0]["cached_tokens"], 3)
                self.assertEqual(ask(self, other)[1], self.logits(other))
                self.assertNotEqual(self.logits(other), self.expected)

    def test_a_large_checkpoint_that_is_rewritten_with_its_times_is_noticed(self):
        pad(self.source)
        ask(self, self.source)
        tune(self.source)
        self.assertEqual(ask(self, self.source)[1], self.logits(self.source))

    def test_a_store_and_its_checkpoint_share_prefixes(self):
        ask(self, self.source)
        self.create(a=1)
        stats, logits, notices = ask(self, self.store)
        self.assertEqual((stats["cached_tokens"], logits, notices), (3, self.expected, ""))

    def test_the_preprocessors_config_is_in_the_key(self):
        case = json.loads((TINY / "expected.json").read_text())["cases"]["two_images"]
        images = ("--image", TINY / "image0.png", "--image", TINY / "image1.png")
        ids = ",".join(map(str, case["input_ids"]))
        _, before, _ = ask(self, self.source, *images, ids=ids)
        path = self.source / "preprocessor_config.json"
        config = json.loads(path.read_text())
        config.get("media_proc_cfg", config)["image_mean"] = [0.1, 0.2, 0.3]
        path.write_text(json.dumps(config))
        stats, after, _ = ask(self, self.source, *images, ids=ids)
        self.assertEqual(stats["cached_tokens"], 0)
        self.assertNotEqual(after, before)

    def test_shards_that_are_rewritten_under_a_server_give_an_error(self):
        model = shutil.copytree(MINI, self.folder / "mini")
        server = Server("--model", model, "--expert-cache", 0)
        self.addCleanup(server.close)
        request = chat(max_tokens=2)
        server.ask(request)
        tune(model)
        status, reply = server.call("/v1/chat/completions", request)
        self.assertEqual(status, 500)
        self.assertRegex(str(reply) + server.log(), "00002.* has changed since")
        self.assertEqual(server.call("/health"), (503, {"status": "unavailable"}))


class KnownDigestTest(StoreTest):
    def each_damaged_download(self):
        for kind in ["cache", "folder"]:
            self.source = self.root / "source"
            self.start_anew()
            if kind == "cache":
                self.source = add_snapshot(self.root / "hub", self.source)
            else:
                add_download_notes(self.source)
            self.output("doctor", "--model", self.source)
            write_zeros(shards(self.source)[3])
            yield kind

    def test_doctor_and_run_find_the_damage(self):
        for kind in self.each_damaged_download():
            with self.subTest(kind):
                done = deltafin("doctor", "--model", self.source)
                self.assertEqual(done.returncode, 1)
                self.assertRegex(done.stderr.decode(), "00004.* is damaged.*download it again")
                self.assert_fails(1, "00004.* is damaged", *self.run_command(self.source))

    def test_a_move_keeps_the_damaged_shard_and_goes_on_once_it_is_sound(self):
        for kind in self.each_damaged_download():
            with self.subTest(kind):
                shard = shards(self.source)[3]
                command = self.setup_command("--from", self.source, "--move", a=1)
                done = deltafin(*command)
                self.assertEqual(done.returncode, 1)
                self.assertRegex(done.stderr.decode(), "00004.* is damaged")
                self.assert_fails(1, "not finished", *self.run_command())
                self.assertTrue(shard.exists())
                shard.write_bytes((TINY / shard.name).read_bytes())
                self.output(*command)
                self.assert_whole()

    def test_a_large_checkpoint_is_unchecked_until_doctor_has_hashed_it(self):
        pad(self.source)
        add_download_notes(self.source)
        stats, _, notices = ask(self, self.source)
        self.assertRegex(notices, "unchecked.*deltafin doctor")
        self.assertFalse(stats["verified"])
        self.output("doctor", "--model", self.source)
        write_zeros(shards(self.source)[-1])  # They are zeros already, but it cannot know.
        self.assertFalse(ask(self, self.source)[0]["verified"])
        self.output("doctor", "--model", self.source)
        stats, _, notices = ask(self, self.source)
        self.assertTrue(stats["verified"])
        self.assertNotIn("unchecked", notices)


class SetupIdentityTest(StoreTest):
    def other_weights(self, *numbers):
        other = shutil.copytree(TINY, self.root / "other")
        for number in numbers:
            tune(other, number)
        return other

    def interrupt(self, *flags):
        command = self.setup_command("--from", self.source, "--workers", 1, *flags, a=1)
        fault = {**FAULTS, "FAULT": "kill", "FAULT_AT": "50"}
        while len(data_files(self.a)) < 5:
            self.assertLess(deltafin(*command, env=fault).returncode, 0)
            fault["FAULT_AT"] = str(int(fault["FAULT_AT"]) + 1)

    def test_the_digests_are_the_files(self):
        self.create(a=1)
        files = self.manifest()["models"][0]["contents"]["files"]
        self.assertEqual({file["name"]: file.get("digest") for file in files}, self.original)

    def test_a_finished_store_refuses_other_weights(self):
        self.create(a=1)
        command = self.setup_command("--from", self.other_weights(4))
        self.assert_fails(2, "another model: its model-00005", *command)
        self.assert_whole()

    def test_an_interrupted_store_never_becomes_a_mixture(self):
        self.interrupt()
        self.assert_fails(
            2, "another model", *self.setup_command("--from", self.other_weights(1, 8))
        )
        tune(self.source, 1)
        self.assert_fails(1, "00002.* has changed", *self.setup_command())
        tune(self.source, 1)
        self.setup()
        self.assert_whole()

    def test_an_interrupted_move_knows_the_shards_that_it_has_not_reached(self):
        self.interrupt("--move")
        other = self.other_weights(8)
        for shard in shards(other)[:3]:
            shard.unlink()
        self.assertEqual(deltafin(*self.setup_command("--from", other, "--move")).returncode, 2)
        self.assertTrue((other / "model-00009-of-000012.safetensors").exists())

    def test_the_manifest_of_another_store_is_outvoted(self):
        self.create(a=1, b=1)
        other = self.root / "other store"
        self.output("setup", "--model", other, "--from", self.other_weights(1), "--drive", self.a)
        theirs = self.logits(other)
        for names in [["store.json"], ["store.json", "store.json.copy"]]:
            for name in names:
                shutil.copy(other / name, self.store)
            self.assert_fails(1, "doctor --repair", *self.run_command())
            self.output("doctor", "--repair", "--model", self.store)
            self.assert_whole()
        self.assertEqual(self.logits(other), theirs)

    def test_a_store_of_version_01_gains_its_digests_without_a_source(self):
        for command in ["doctor", "setup"]:
            with self.subTest(command), tarfile.open(DATA / "formats/0.1.tar.xz") as tar:
                tar.extraction_filter = getattr(tarfile, "data_filter", None)
                tar.extractall(self.folder / command)
                self.store = self.folder / command / "store"
                stats, before, _ = ask(self, self.store)
                self.assertFalse(stats["verified"])
                self.output(command, "--model", self.store)
                files = self.manifest()["models"][0]["contents"]["files"]
                expected = json.loads((self.folder / command / "expected.json").read_text())
                self.assertEqual({f["name"]: f.get("digest") for f in files}, expected["sha256"])
                stats, logits, _ = ask(self, self.store)
                self.assertEqual((stats["cached_tokens"], logits), (3, before))
                self.assertTrue(stats["verified"])

    def test_a_store_of_version_01_with_a_damaged_shard_is_refused_until_that_is_replaced(self):
        tune(self.source, 1)
        self.create(a=1)
        self.date_back()
        self.assertNotEqual(ask(self, self.store)[1], self.expected)
        tune(self.source, 1)
        add_download_notes(self.source)
        self.assertEqual(deltafin("doctor", "--model", self.store).returncode, 1)
        self.assert_fails(1, "00002.* does not have its digest", *self.run_command())
        export = deltafin("export", "--model", self.store, "--to", self.root / "part")
        self.assertEqual((export.returncode, len(shards(self.root / "part"))), (1, 11))
        self.setup()
        self.assertEqual(ask(self, self.store)[1], self.expected)
        self.assert_whole()

    def test_doctor_tells_when_a_store_of_version_01_differs_from_its_source(self):
        self.create(a=1)
        self.date_back()
        tune(self.source, 3)
        done = deltafin("doctor", "--model", self.store)
        self.assertRegex(done.stderr.decode(), "00004.* differs from the one in its source")
        self.assert_whole()

    def test_export_undoes_an_interrupted_move(self):
        self.interrupt("--move")
        gone = set(self.original) - set(digests(self.source))
        self.assertTrue(gone)
        export = ("export", "--model", self.store, "--to")
        self.assertEqual(deltafin(*export, self.root / "part").returncode, 1)
        part = digests(self.root / "part")
        self.assertLess(gone, set(part))
        self.assertLess(part.items(), self.original.items())
        self.output(*export, self.source)
        self.assertEqual(digests(self.source), self.original)

    def test_taking_over_clears_a_drive_that_a_stopped_setup_began_to_leave(self):
        self.create(a=1)
        first, self.store = self.store, shutil.copytree(self.store, self.root / "copy")
        shutil.rmtree(first)
        fault = {**FAULTS, "FAULT": "kill", "FAULT_AT": "10"}
        while not data_files(self.c):
            self.assertLess(deltafin(*self.setup_command(c=1), env=fault).returncode, 0)
            fault["FAULT_AT"] = str(int(fault["FAULT_AT"]) + 5)
        self.setup("--take-over")
        self.assertEqual(digests(self.a), {})
        self.assert_whole()

    def test_doctor_compares_the_digests_that_are_known_in_another_folder(self):
        self.create(a=1)
        other = self.other_weights(1)
        add_download_notes(other)
        done = deltafin("doctor", "--repair", "--model", self.store, "--from", other)
        self.assertRegex(done.stderr.decode(), "00002.* does not have the digest that the hub")

    def test_a_link_to_a_shard_does_not_stop_a_move(self):
        (self.source / "link").symlink_to(shards(self.source)[2].name)
        self.create("--move", a=1)
        self.assertEqual(self.logits(), self.expected)


class StreamedIdentityTest(HubTest):
    def test_a_prefix_from_wrong_bytes_does_not_outlive_them(self):
        self.setup("--stream")
        self.hub.faults = Faults(0, ["wrong-bytes"], rate=1)
        stats, wrong, notices = ask(self, self.store)
        self.assertNotEqual(wrong, self.expected)
        self.hub.faults = Faults()
        self.setup("--full")
        self.assertEqual(ask(self, self.store)[1], self.expected)
        self.assertRegex(notices, "unverified bytes.*setup --full")
        self.assertFalse(stats["verified"])
        stats, _, notices = ask(self, self.store)
        self.assertEqual((stats["verified"], stats["cached_tokens"]), (True, 3))
        self.assertNotIn("unverified", notices)

    def test_a_correction_ends_the_prefixes_and_the_servers_of_a_store_that_stays_streamed(self):
        self.setup("--stream")
        self.hub.faults = Faults(0, ["wrong-bytes"], rate=1)
        ask(self, self.store)
        self.hub.faults = Faults()
        self.assertEqual(ask(self, self.store)[0]["cached_tokens"], 3)
        server = Server("--model", self.store)
        self.addCleanup(server.close)
        missing = self.census()["absent_experts"]
        self.output(*self.command("warm", "--fetch", missing - 1))
        self.assertEqual(ask(self, self.store)[0]["cached_tokens"], 0)
        self.assertEqual(server.call("/v1/chat/completions", chat(max_tokens=1))[0], 500)

    def test_a_finished_store_refuses_a_folder_of_other_weights(self):
        self.setup("--full")
        other = shutil.copytree(MINI, self.folder / "other")
        self.setup("--from", other)
        tune(other)
        self.assert_fails(2, "another model", *self.command("setup", "--from", other))
