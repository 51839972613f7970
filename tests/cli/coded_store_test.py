"""setup --experts: stores with coded experts, and recoding."""

import json
import re
import shutil

from harness import DATA, deltafin
from hub_harness import MINI, HubTest
from server_harness import Server
from store_harness import StoreTest, codable_tiny, data_files, digests, flip_bit
from store_reader import CODED, read_experts

CODED_FLAG, PLAIN_FLAG = ("--experts", "coded"), ("--experts", "plain")
OFFLINE = {"HF_HUB_OFFLINE": "1"}
LONG_PROMPT = ",".join(map(str, range(100, 160)))


class CodedStoreTest(StoreTest):
    checkpoint = codable_tiny()

    def versions(self):
        return {json.loads(path.read_text())["version"] for path in self.root.rglob("store.json*")}

    def generations(self):
        return {path.name.split(".")[1]: int(path.suffixes[-2][1:]) for path in data_files(self.b)}

    def test_it_is_recoded_both_ways_without_its_source(self):
        self.create("--move", *PLAIN_FLAG, a=2, b=1)
        plain = self.census()
        self.assertEqual((self.versions(), plain["expert_form"]), ({1}, "plain"))
        self.assertIn("to write", self.setup(*CODED_FLAG, "--dry-run"))
        self.assertEqual(self.versions(), {1})

        self.assertRegex(self.setup(*CODED_FLAG), "344 experts are coded.*\n168 experts would not")
        coded = self.census()
        self.assertEqual((self.versions(), coded["expert_form"]), ({2}, "coded"))
        self.assertLess(coded["experts"]["stored_bytes"], plain["experts"]["stored_bytes"])
        self.assert_whole()

        self.setup(*PLAIN_FLAG)
        self.assertEqual((self.versions(), self.census()["experts"]), ({1}, plain["experts"]))
        self.assert_whole()

    def test_each_group_is_written_once_and_only_if_it_changes(self):
        self.create(*PLAIN_FLAG, a=2, b=1)
        self.setup(*CODED_FLAG)
        once = self.generations()
        self.assertEqual([once[name] for name in ("files", "layer-000", "layer-001")], [1, 1, 2])
        for flags in [(), CODED_FLAG]:
            self.assertNotIn("to write", self.setup(*flags))
        self.setup("--copies", "20%", b=1, c=2)
        self.assertEqual(self.census()["coded_experts"], 344)
        self.setup(*PLAIN_FLAG, a=1, b=1)
        self.assertEqual(self.generations(), {name: n + 2 for name, n in once.items()})
        self.assert_whole()

    def test_auto_chooses_again_only_when_it_is_named(self):
        self.create(*CODED_FLAG)
        self.assertNotIn("too small", self.setup())
        self.assertEqual(self.census()["coded_experts"], 344)
        # For experts of this size, the choice needs no timing.
        self.assertIn("too small", self.setup("--experts", "auto"))
        self.assertEqual((self.versions(), self.census()["coded_experts"]), ({1}, 0))

    def test_prefixes_and_heat_outlast_a_recode(self):
        self.create(*PLAIN_FLAG)
        cache = self.folder / "cache"
        run = ("--model", self.store, "--cache-dir", cache, "--max-new", 1, "--prompt-ids")
        for flags, cached in [(PLAIN_FLAG, 0), (CODED_FLAG, 60)]:
            self.setup(*flags)
            stats = self.run_json(*run, LONG_PROMPT, prefixes=True)["stats"]
            self.assertEqual(stats["cached_tokens"], cached)
        self.run_json(*run, "5,6")
        self.assertEqual(len(list(cache.glob("heat/*.heat"))), 1)

    def damage_each_coded_expert(self, stripe):
        for expert in read_experts(self.store):
            if expert.form == CODED:
                _, path, offset = expert.stripes[stripe]
                flip_bit(path, offset)

    def test_damaged_signs_stop_all_but_a_run(self):
        self.create(*CODED_FLAG, a=2, b=1)
        moved = self.source.rename(self.root / "moved")
        self.damage_each_coded_expert(-1)
        self.assertEqual(self.logits(), self.expected)
        export = ("export", "--model", self.store, "--to", self.folder / "out")
        for command in [("doctor", "--model", self.store), export, self.setup_command(*PLAIN_FLAG)]:
            done = deltafin(*command)
            self.assertEqual(done.returncode, 1)
            self.assertRegex(done.stderr.decode(), "damaged.*no good copy")
        self.assertEqual(self.logits(), self.expected)
        self.output("doctor", "--repair", "--model", self.store, "--from", moved)
        self.assert_whole()

    def test_damaged_codes_stop_a_run_and_a_recode_mends_them_from_the_source(self):
        self.create(*CODED_FLAG, a=2, b=1)
        self.damage_each_coded_expert(0)
        self.assert_fails(1, "doctor --repair", *self.run_command())
        self.setup(*PLAIN_FLAG)
        self.assert_whole()

    def test_a_mirror_stands_in_for_a_lost_drive(self):
        self.create("--move", "--copies", "full", *CODED_FLAG, a=1, b=1)
        shutil.rmtree(self.a)
        self.assertEqual(self.logits(), self.expected)
        self.a.mkdir()
        self.output("doctor", "--repair", "--model", self.store)
        shutil.rmtree(self.b)
        self.setup(a=1)
        self.assert_whole()

    def test_a_share_grows_in_its_form(self):
        self.create("--share", "2/2", *CODED_FLAG)
        self.assertEqual(self.census()["coded_experts"], 176)
        self.setup("--share", "1/1")
        self.assertEqual(self.census()["coded_experts"], 344)
        self.assert_whole()

    def test_a_folder_from_before_the_recode_is_brought_up_to_it(self):
        self.create("--move", *PLAIN_FLAG, a=2, b=1)
        backup = shutil.copytree(self.store, self.folder / "backup")
        self.setup(*CODED_FLAG)
        shutil.copytree(backup, self.store, dirs_exist_ok=True)
        self.assert_fails(1, "older than the data", *self.setup_command())
        self.output("doctor", "--repair", "--model", self.store)
        self.assertEqual(self.versions(), {2})
        self.assertNotIn("to write", self.setup())

        shutil.copy(backup / "store.json", self.store)
        self.assertIn(
            b"store.json is damaged or out", deltafin("doctor", "--model", self.store).stderr
        )
        self.assertNotIn("to write", self.setup())
        self.assertEqual(self.versions(), {2})
        self.assert_whole()

    def test_a_copy_does_not_recode_what_may_be_the_originals(self):
        self.create("--move", *PLAIN_FLAG, a=2, b=1)
        before = digests(self.a).items()
        (self.root / "far").mkdir()
        original = self.store.rename(self.root / "far/away")
        shutil.copytree(original, self.store)
        self.setup(*CODED_FLAG)
        self.assertLess(before, digests(self.a).items())
        self.assertEqual(self.census()["coded_experts"], 344)
        self.store = original
        self.assert_whole()

    def test_bf16_experts_stay_as_they_are(self):
        done = deltafin(*self.setup_command("--from", DATA / "tiny-linear", *CODED_FLAG))
        self.assertIn(b"BF16 experts stay as they are", done.stderr)
        self.assertEqual((done.returncode, self.versions()), (0, {1}))
        self.assert_fails(2, "auto, coded and plain", *self.setup_command("--experts", "zip"))

    def test_a_server_goes_on_through_a_recode(self):
        self.setup("--from", "mini", *PLAIN_FLAG, a=2, b=1)
        server = Server("--model", self.store, "--expert-cache", 0, "--no-prefix-cache")
        self.addCleanup(server.close)
        body = {"prompt": "Paris is", "max_tokens": 4, "temperature": 0, "logprobs": 3}
        before = server.call("/v1/completions", body)[1]["choices"]
        self.setup(*CODED_FLAG)
        self.assertEqual(server.call("/v1/completions", body)[1]["choices"], before)


class CodedHubTest(HubTest):
    def test_a_download_is_coded_and_has_the_hubs_hashes(self):
        done = deltafin(*self.command("setup", "--full", *CODED_FLAG, *self.drives(a=2, b=1)))
        self.assertIn(b"drafters stay as they are", done.stderr)
        self.assertEqual(self.census()["coded_experts"], 768)
        self.assert_complete()

    def test_a_streamed_store_is_recoded_and_then_fetches_in_that_form_within_its_cap(self):
        self.setup("--stream", *PLAIN_FLAG, *self.drives(a=2, b=1))
        bare = sum(drive["bytes"] for drive in self.census()["drives"])
        self.logits()
        held = self.census()["unverified_experts"]
        self.setup(*CODED_FLAG, env=OFFLINE)
        census = self.census()
        self.assertEqual((census["coded_experts"], census["unverified_experts"]), (held, held))
        self.assertEqual(self.logits(env=OFFLINE), self.expected)

        message = self.assert_fails(2, "two layers", *self.command("setup", "--cap", "1K"))
        self.setup("--cap", re.search(r"--cap (\S*) or more", message)[1])
        for ids in [LONG_PROMPT, "900,901,902,903"]:
            self.assertEqual(self.logits(ids=ids), self.logits(MINI, ids=ids))
            census = self.census()
            self.assertEqual(census["coded_experts"], 768 - census["absent_experts"])
            self.assertLessEqual(
                sum(drive["bytes"] for drive in census["drives"]) - bare, census["cap_bytes"]
            )
        self.setup("--full")
        self.assert_complete()
