"""`setup --from` an install of upstream Deltafin, its fork, or Argodrive DS4."""

import hashlib
import json
import os
import shutil
import struct
import subprocess

from checkpoints import make_tiny_k31, read_header, shards
from harness import PROGRAM, TINY, deltafin
from hub_harness import K3, MINI
from import_harness import K31, ImportTest, make_foreign, recode, scatter, write_upstream
from store_harness import data_files, digests, flip_bit

from tools.mock_hub.repository import Repository

NOBODY = 65534
TINY_PLANES = [(64, 3), (96, 2), (64, 3)]


class Case(ImportTest):
    def succeed(self, *args, **options):
        done = deltafin(*args, **options)
        self.assertEqual(done.returncode, 0, done.stderr)
        return (done.stdout + done.stderr).decode()

    def refuse(self, phrase, *args, **options):
        done = deltafin(*args, **options)
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertRegex(done.stderr.decode(), phrase)
        return done.stderr.decode()


class OnlineTest(Case):
    def test_an_install_becomes_the_hubs_store_and_is_not_written_to(self):
        for stray in [".DS_Store", "._L1-E0.bin", "L1-E0.bin.part"]:
            (self.root / "k3-experts" / stray).write_text("stray")
        shutil.copytree(self.folder / "dspark", self.root / "k3-draft-dspark")
        before = self.theirs()
        self.assertIn("on this machine already", self.succeed(*self.importing("--dry-run")))
        self.assertFalse(self.store.exists())
        self.hub.sent_bytes = 0
        self.setup("--from", self.root, "--experts", "coded", *self.drives(a=2, b=1))
        own = sum(read_header(shard)[0] for shard in shards(MINI))
        own += sum(path.stat().st_size for path in MINI.rglob("*") if path not in shards(MINI))
        self.assertLess(self.hub.sent_bytes, 2 * own)
        self.assertEqual(self.theirs(), before)
        self.assertEqual(self.companions(), ["dspark"])
        flip_bit(next(file for file in data_files(self.folder / "a") if "layer-003" in file.name))
        self.output(*self.command("doctor", "--repair"), env=self.offline)
        self.assert_complete()
        for file in self.files:
            make_foreign(file)
        self.refuse("nothing is imported.*another model's", *self.importing())

    def test_several_folders_are_moved_but_for_what_was_not_imported(self):
        theirs = self.root.parent
        second = scatter(self.files[::2], theirs / "b")
        hot = scatter(self.files[1:40:2], theirs / "hot", shutil.copy)
        third = scatter(self.files[41:60:2], theirs / "c", os.symlink)
        scatter(self.files[61:80:2], third, os.link)
        outside = scatter(self.files[81:82], theirs / "outside")
        scatter(outside.iterdir(), third, os.symlink)
        flip_bit(self.files[1], 2000)  # Its copy is sound.
        flip_bit(self.files[101], 2000)
        os.truncate(self.files[201], 1000)
        variables = {"K3_EXPERT_HOT_DIR": str(hot), "K3_EXPERT_DIR_C": str(third)}
        command = self.command("setup", "--from", second, "--from", self.root, "--move")
        text = self.succeed(*command, env=variables)
        self.assertRegex(text, f"{self.files[1].name} is damaged, so .*hot/.* is taken")
        self.assertIn(f"{self.files[101].name} is wrong", text)
        self.assertIn(f"{self.files[201].name} has 1000 bytes", text)
        self.assert_complete()
        left = sorted(self.files[number].name for number in [1, 81, 81, 101, 201])
        self.assertEqual(self.weights_left(), left)
        self.succeed(*command, env=variables)
        self.refuse("K3_EXPERT_DIR_B is", *command, env={"K3_EXPERT_DIR_B": str(theirs / "no")})

    def test_a_partial_install_is_streamed_and_then_completed(self):
        for file in self.files[100:]:
            file.unlink()
        self.succeed(*self.importing("--stream", "--move"))
        self.assertEqual(self.census()["absent_experts"], len(self.files) - 100)
        self.assertEqual(self.weights_left(), [])
        self.assertEqual(self.logits(), self.expected)
        self.setup("--full")
        self.assert_complete()

    def test_a_cap_leaves_the_other_experts_where_they_are(self):
        self.succeed(*self.importing("--cap", "2M", "--move"))
        absent = self.census()["absent_experts"]
        self.assertEqual(len(self.weights_left()), absent)
        self.assertLess(absent, len(self.files))
        self.assertLessEqual((len(self.files) - absent) * 4896, 2_000_000)
        self.setup("--full", "--move")
        self.assertEqual(self.weights_left(), [])
        self.assert_complete()

    def test_a_mixture_is_refused_before_anything_changes(self):
        def assert_refused(*args):
            before = self.theirs()
            text = self.refuse("mixture of two models", *self.importing("--move", *args))
            self.assertIn(self.files[30].name, text)
            self.assertEqual(self.theirs(), before)
            self.assertFalse(self.store.exists())

        make_foreign(self.files[30])
        assert_refused()
        for file in self.files[60:]:
            file.unlink()
        assert_refused("--stream")

    def test_slight_differences_in_many_experts_are_a_mixture_too(self):
        for file in self.files[10:20]:
            flip_bit(file, 4000)
        self.refuse("badly damaged, or a mixture of two models", *self.importing())

    def test_the_wrong_files_of_a_mixture_are_listed_to_be_moved_aside(self):
        for file in self.files[::7]:
            make_foreign(file)
        command = self.refuse("is a mixture of two models", *self.importing()).splitlines()[-1]
        subprocess.run(["sh", "-c", command], check=True)
        self.assertEqual([file for file in self.files if not file.exists()], self.files[::7])
        self.assertEqual(len(list(self.root.rglob("*.wrong"))), len(self.files[::7]))

    def test_a_move_from_a_read_only_folder_is_refused_at_once(self):
        self.folder.chmod(0o777)
        self.files[0].parent.chmod(0o555)
        self.addCleanup(self.files[0].parent.chmod, 0o755)
        command = [PROGRAM, *map(str, self.importing("--move"))]
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.getuid() == 0 else {}
        try:
            done = subprocess.run(command, capture_output=True, text=True, check=False, **user)
        except PermissionError:
            self.skipTest("root may delete anything, and no other user may run this build")
        self.assertIn("--move cannot delete", done.stderr)
        self.assertFalse(self.store.exists())

    def test_bad_input_is_explained(self):
        self.assert_fails(2, "never written to", *self.importing("--drive", self.root / "new"))
        self.hub.repositories["other/model"] = Repository.read(TINY)
        self.assert_fails(2, "describes another model", *self.importing("other/model"))
        self.refuse("does not exist", *self.importing("no/such"))
        experts = self.command("setup", "--from", self.root / "k3-experts")
        self.refuse("only experts", *experts, env=self.offline)
        self.refuse("another model than the config", *experts, "other/model")
        self.files[0].rename(self.files[0].with_suffix(".npz"))
        self.refuse("convert-npz", *self.importing())
        (self.root / "k3-meta/tensor_inventory_offsets.json").write_text('{"a": 1}')
        self.refuse("not a valid inventory", *self.importing())
        self.assertFalse(self.store.exists())


class OfflineTest(Case):
    def provenance(self):
        return self.succeed(*self.run_command())

    def test_it_is_unchecked_until_the_hub_answers(self):
        text = self.succeed(*self.importing("--move"), env=self.offline)
        self.assertRegex(text, f"unchecked.*\n.*`deltafin setup --model .*{self.store.name}")
        self.assertEqual((self.weights_left(), self.hub.requests), ([], []))
        self.assertEqual(self.logits(), self.expected)
        self.assertIn("unchecked import", self.provenance())
        self.assertIn("unchecked", self.succeed(*self.command("doctor"), env=self.offline))
        exported = self.folder / "exported"
        self.output(*self.command("export", "--to", exported))
        self.assertEqual(self.logits(exported), self.expected)
        self.assertLessEqual(
            {digests(MINI)[shard.name] for shard in shards(MINI)}, set(digests(exported).values())
        )
        self.assertFalse(self.census()["is_unchecked"])
        self.assertNotIn("unchecked", self.provenance())
        self.assert_complete()

    def test_the_check_puts_the_hubs_headers_in_place_of_the_rebuilt_ones(self):
        model = shutil.copytree(TINY, self.folder / "model")
        for shard in shards(model):
            data, header = read_header(shard)
            text = json.dumps({"__metadata__": {"a": "b"}, **header}, sort_keys=True).encode()
            shard.write_bytes(struct.pack("<Q", len(text)) + text + shard.read_bytes()[data:])
        self.hub.repositories["my/model"] = Repository.read(model)
        shutil.rmtree(self.root)
        write_upstream(model, self.root)
        self.succeed(*self.importing("--move"), env=self.offline)
        self.assertIn("stays unchecked", self.succeed(*self.command("setup")))
        self.assertNotIn("is wrong", self.succeed(*self.command("setup", "my/model")))
        self.assert_complete(model)
        self.assertTrue((self.store / "main/preprocessor_config.json").exists())

    def test_nothing_is_deleted_because_the_hub_did_not_answer(self):
        before, served = self.theirs(), self.hub.repositories.pop(K3)
        self.assertIn("--move deletes nothing", self.succeed(*self.importing("--move")))
        self.assertEqual(self.theirs(), before)
        flip_bit(next(file for file in data_files(self.store) if "layer-003" in file.name))
        self.output(*self.command("doctor", "--repair"), env=self.offline)
        self.hub.repositories[K3] = served
        self.succeed(*self.importing("--move"))
        self.assertEqual(self.weights_left(), [])
        self.assert_complete()

    def test_a_mixture_that_is_found_later_stops_the_store_until_it_is_repaired(self):
        for file in self.files[:150]:
            make_foreign(file)
        self.succeed(*self.importing(), env=self.offline)
        before, after = self.folder / "before", self.folder / "after"
        self.output(*self.command("export", "--to", before))
        self.refuse("(?s)mixture of two models.*only copy.*export", *self.command("setup"))
        self.refuse("(?s)mixture of two models.*only copy.*export", *self.run_command())
        self.output(*self.command("export", "--to", after), env=self.offline)
        for name in [shard.name for shard in shards(MINI)] + ["config.json"]:
            self.assertEqual((after / name).read_bytes(), (before / name).read_bytes())
        self.refuse("mixture of two models", *self.command("doctor"), env=self.offline)
        self.output(*self.command("doctor", "--repair"))
        self.assert_complete()

    def test_a_partial_install_must_be_streamed_and_later_damage_is_mended(self):
        flip_bit(self.files[0], 2000)
        self.files[-1].unlink()
        self.refuse(f"lacks {self.files[-1].name}", *self.importing(), env=self.offline)
        self.assertIn("cannot run", self.succeed(*self.importing("--stream"), env=self.offline))
        flip_bit(self.files[0], 2000)
        self.refuse(f"nothing is.*{self.files[0].name}", *self.importing(), env=self.offline)
        other = self.root.parent / "other"
        other.mkdir()
        for name in [self.files[-1].name, "L1-E95.bin"]:
            (other / name).write_bytes(self.files[1].read_bytes())
        command = self.command("setup", "--from", other)
        self.refuse("differs from what the store has imported", *command, env=self.offline)
        self.assertIn(f"{self.files[0].name} is wrong", self.succeed(*self.command("setup")))
        corrected = (self.store / "corrected").read_bytes()
        self.setup("--full")  # Like a run, it fetches that expert, and must not stop other runs.
        self.assertEqual((self.store / "corrected").read_bytes(), corrected)
        self.assert_complete()

    def test_the_mixtures_that_can_be_seen_are_refused(self):
        def assert_refused(phrase, *args):
            self.refuse(phrase, *self.importing("--move", *args), env=self.offline)
            self.assertFalse(self.store.exists())

        sound = hashlib.sha256(self.files[0].read_bytes()).hexdigest()
        copy = scatter(self.files[:1], self.root.parent / "b", shutil.copy)
        make_foreign(self.files[0])
        assert_refused("differ from another copy", "--from", copy)
        scale4 = self.root / "k3-experts-scale4/scale4-manifest.json"
        scale4.parent.mkdir()
        entry = {"layer": 1, "expert": 0, "source_sha256": sound}
        scale4.write_text(json.dumps({"entries": [entry]}))
        assert_refused("scale4-manifest.json")
        shutil.copyfile(TINY / "config.json", self.root / "k3-meta/config.json")
        assert_refused("not of one model")
        shutil.copyfile(MINI / "config.json", self.root / "k3-meta/config.json")
        os.truncate(self.root / "k3-meta/tiktoken.model", 9000)
        assert_refused("tiktoken.model")
        shutil.copyfile(MINI / "tiktoken.model", self.root / "k3-meta/tiktoken.model")
        self.succeed(*self.importing("--from", copy), env=self.offline)
        self.assertEqual(self.logits(), self.expected)


class Ds4Test(Case):
    def setUp(self):
        super().setUp()
        self.k31 = make_tiny_k31(self.folder / "k31")
        self.hub.repositories[K31] = Repository.read(self.k31)
        self.ds4 = self.folder.resolve() / "ds4"
        files = write_upstream(self.k31, self.folder / "scratch")
        for file in files[::3]:
            recode(file, TINY_PLANES)
        self.first = scatter(files[::2], self.ds4 / "drive 1/experts")
        self.second = scatter(files[1::2], self.ds4 / "drive 2/experts")

    def test_the_model_is_found_out_and_its_spine_downloaded(self):
        key, name = b"kimi-k3.experts.primary_dir", bytes(self.first)
        gguf = self.ds4 / "spine.gguf"
        text = struct.pack("<Q", len(key)) + key + struct.pack("<IQ", 8, len(name)) + name
        gguf.write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 0, 1) + text)
        self.set_environment(
            DS4_K3_EXPERT_DIR_B=str(self.second), XDG_DATA_HOME=str(self.folder / "data")
        )
        self.store = self.folder / "data/deltafin/store-k3.1"
        for _ in range(2):
            self.assertIn(K31, self.output("setup", "--from", gguf, "--move"))
        self.assertEqual(list(digests(self.ds4)), ["spine.gguf"])
        self.assert_complete(self.k31)

    def test_the_experts_of_k3_need_no_name_either(self):
        self.assertIn(K3 + " ", self.setup("--from", self.root / "k3-experts"))
        self.assert_complete()

    def test_a_finished_move_from_a_parent_folder_can_be_repeated(self):
        self.set_environment(XDG_DATA_HOME=str(self.folder / "data"))
        self.second.rename(self.first.with_name("more"))
        for _ in range(2):
            self.assertIn(K31, self.output("setup", "--from", self.first.parent, "--move"))

    def test_a_kept_checkpoint_stands_in_for_the_hub(self):
        before = digests(self.k31)
        sources = ("--from", self.first, "--from", self.k31, "--from", self.second)
        self.setup(*sources, "--move", env=self.offline)
        self.assertEqual((digests(self.k31), digests(self.ds4)), (before, {}))
        self.assertEqual(self.logits(), self.logits(self.k31))

    def test_a_foreign_expert_that_only_the_digest_shows_is_kept_out(self):
        foreign = next(
            f for f in sorted(self.second.glob("L2-E3?.bin")) if f.stat().st_size == 9792
        )
        make_foreign(foreign)
        before = digests(self.ds4)
        sources = ("--from", self.first, "--from", self.second)
        self.refuse("mixture of two", *self.command("setup", K31, *sources, "--move"))
        self.assertEqual(digests(self.ds4), before)
        foreign.unlink()
        self.setup(*sources, "--move")
        self.assert_complete(self.k31)
