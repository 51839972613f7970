"""The index says which files are shards, whatever their names."""

import json
import shutil

from hub_harness import DSPARK, K3, MINI, HubTest
from seeing_mini import FIRST, make_seeing_mini

from tools.mock_hub.manners import Manners
from tools.mock_hub.repository import Repository

INDEX = "model.safetensors.index.json"


def rename_shard(model, old, new):
    (model / old).rename(model / new)
    (model / INDEX).write_text((model / INDEX).read_text().replace(old, new))


class ShardNamesTest(HubTest):
    def setUp(self):
        super().setUp()
        self.hub.manners = Manners(binds_ranges=False)

    def see(self, model):
        file = self.folder / "logits"
        flags = ("--prompt", "It is", "--image", FIRST, "--max-new", 1, "--logits-out", file)
        self.output("run", "--model", model, *flags)
        return file.read_bytes()

    def assert_sees_everywhere(self, model, expected):
        self.hub.repositories["some/seeing"] = Repository.read(model)
        with self.subTest("in place"):
            self.assertEqual(self.see(model), expected)
        for flags in [("--from", model), ("some/seeing", "--full"), ("some/seeing", "--stream")]:
            with self.subTest(flags[-1]):
                shutil.rmtree(self.store, ignore_errors=True)
                self.setup(*flags)
                self.assertEqual(self.see(self.store), expected)

    def test_any_name_will_do(self):
        expected = self.see(make_seeing_mini(self.folder / "plain"))
        model = make_seeing_mini(self.folder, "eyes/tower.bin")
        rename_shard(model, "model-00003-of-000010.safetensors", "third.safetensors")
        self.assert_sees_everywhere(model, expected)

    def test_a_file_that_the_index_does_not_list_is_not_used(self):
        model = make_seeing_mini(self.folder)
        expected = self.see(model)
        tower = (model / "model-vision.safetensors").read_bytes()
        (model / "model-was-1-of-1.safetensors").write_bytes(tower[:-20_000] + bytes(20_000))
        shutil.copy(MINI / "model-00003-of-000010.safetensors", model / "old-3-of-10.safetensors")
        self.assert_sees_everywhere(model, expected)

    def test_a_drafter_has_an_index_too(self):
        drafter = shutil.copytree(MINI / "dspark", self.folder / "drafter")
        shard = (drafter / "model.safetensors").rename(drafter / "weights.safetensors").read_bytes()
        names = json.loads(shard[8 : 8 + int.from_bytes(shard[:8], "little")])
        homes = {name: "weights.safetensors" for name in names if name != "__metadata__"}
        (drafter / INDEX).write_text(json.dumps({"metadata": {"a": [1]}, "weight_map": homes}))
        self.hub.repositories[DSPARK] = Repository.read(drafter)
        files = self.hub.repositories[K3].files
        for name in [name for name in files if name.startswith("dspark/")]:
            del files[name]
        self.setup("--full")
        flags = ("--prompt", "The capital of France is", "--max-new", 8, "--draft", "dspark")
        for model in [(MINI, "--draft-model", drafter), (self.store,)]:
            self.assertGreater(self.run_json("--model", *model, *flags)["stats"]["accepted"], 0)

    def test_a_bad_index_on_the_hub_is_named(self):
        model = shutil.copytree(MINI, self.folder / "model")
        for phrase, text in [
            ("lists .gone.*lacks", '{"weight_map": {"a": "gone"}}'),
            ("outside its folder", '{"weight_map": {"a": "b/../../c"}}'),
            ("not a valid shard index", '{"weight_map": {"a": 1}}'),
            ("not a valid shard index", '{"weight_map": {"a": "b"'),
        ]:
            with self.subTest(text):
                (model / INDEX).write_text(text)
                self.hub.repositories[K3] = Repository.read(model)
                self.assert_fails(1, f"{INDEX}.*{phrase}", *self.command("setup", "--dry-run"))
