"""K3.1 beside K3: each has its own store, drafter, saved state and name."""

import json
import random
import shutil
import struct
from math import prod

from harness import deltafin
from hub_harness import DSPARK, K3, MINI, HubTest, noise, write_drafter
from import_harness import write_upstream
from seeing_mini import FIRST, make_seeing_mini
from server_harness import Server, chat, events
from store_harness import digests

from tools.mock_hub.repository import Repository

K31 = "moonshotai/Kimi-K3.1-Pro"
K31_COMMIT = "d9e99b0792a5e93b78ea9bea62a68167e36ddd9e"
K31_DSPARK = "Inferact/Kimi-K3.1-Pro-DSpark"
K3_NAME, K31_NAME = "deltafin-kimi-k3", "deltafin-kimi-k3.1-pro"
PROMPT = ("--prompt-ids", ",".join(map(str, range(5, 45))), "--max-new", 2)


def turn_into_k31(model):
    """Gives a copy of the miniature a random indexer, which keeps few positions."""
    shutil.rmtree(model / "dspark")
    config = json.loads((model / "config.json").read_text())
    text = config["text_config"]
    layers = text["linear_attn_config"]["full_attn_layers"]
    config["model_type"] = "kimi_k31"
    text["dsa_config"] = {
        "dsa_layers": layers,
        "index_num_heads": 8,
        "index_head_dim": 32,
        "index_topk": 16,
        "index_k_norm_type": "layernorm",
        "index_rope_dim": 0,
        "index_topk_freq": 1,
    }
    (model / "config.json").write_text(json.dumps(config))
    shapes = {
        "wq_b.weight": [8 * 32, text["q_lora_rank"]],
        "wk.weight": [32, text["hidden_size"]],
        "weights_proj.weight": [8, text["hidden_size"]],
        "k_norm.weight": [32],
        "k_norm.bias": [32],
    }
    header, data, draw = {}, b"", random.Random(0).random
    for layer in layers:
        for name, shape in shapes.items():
            start = len(data)
            data += b"".join(struct.pack("<f", draw() - 0.5)[2:] for _ in range(prod(shape)))
            entry = {"dtype": "BF16", "shape": shape, "data_offsets": [start, len(data)]}
            header[f"language_model.model.layers.{layer - 1}.self_attn.indexer.{name}"] = entry
    head = json.dumps(header).encode()
    (model / "indexer.safetensors").write_bytes(struct.pack("<Q", len(head)) + head + data)
    index = json.loads((model / "model.safetensors.index.json").read_text())
    index["weight_map"] |= dict.fromkeys(header, "indexer.safetensors")
    (model / "model.safetensors.index.json").write_text(json.dumps(index))
    return model


class TwoModelsTest(HubTest):
    def setUp(self):
        super().setUp()
        self.k31 = turn_into_k31(make_seeing_mini(self.folder))
        self.hub.repositories[K31] = Repository.read(self.k31)
        self.hub.repositories[K31_DSPARK] = write_drafter(self.folder / "own", a=noise(5000, 1))
        self.set_environment(XDG_DATA_HOME=str(self.folder / "data"))
        self.data = self.folder.resolve() / "data/deltafin"

    def origins(self, *flags):
        report = json.loads(self.output("doctor", "--json", *flags))
        return [report["model_name"], *(each["repository"] for each in report["store"]["models"])]

    def logits_of(self, *flags):
        self.output("run", *flags, *PROMPT, "--logits-out", self.folder / "logits")
        return (self.folder / "logits").read_bytes()

    def test_k31_installs_beside_k3_on_the_same_drives(self):
        drives = self.drives(a=1, b=2)
        self.output("setup", *drives)
        cold = self.run_json(*PROMPT, prefixes=True)
        self.assertGreater(self.run_json(*PROMPT, prefixes=True)["stats"]["cached_tokens"], 0)
        kept = [self.data / "store", *(self.folder / name for name in ("a", "b", "cache"))]
        before = [digests(folder) for folder in kept]

        plan = self.output("setup", K31, "--dry-run", *drives)
        self.assertRegex(plan, f"store-k3.1\nFrom    {K31} at {K31_COMMIT}\nWith    {K31_DSPARK} ")
        self.assertFalse((self.data / "store-k3.1").exists())
        self.assertIn("`deltafin run --model k3.1`", self.output("setup", K31.lower(), *drives))
        stats = self.run_json("--model", "k3.1", *PROMPT, prefixes=True)["stats"]
        self.assertEqual((stats["model"], stats["cached_tokens"]), (K31_NAME, 0))
        for folder, files in zip(kept, before, strict=True):
            self.assertLessEqual(files.items(), digests(folder).items())
        self.assertEqual(len(list((self.folder / "cache").rglob("*.heat"))), 2)

        self.assertEqual(self.origins(), [K3_NAME, K3, DSPARK])
        self.assertEqual(self.origins("--model", "k3.1"), [K31_NAME, K31, K31_DSPARK])
        self.assertEqual(self.run_json(*PROMPT, prefixes=True)["ids"], cold["ids"])
        sparse = self.logits_of("--model", "k3.1")
        self.assertEqual(sparse, self.logits_of("--model", self.k31))
        self.assertNotEqual(sparse, self.logits_of())
        self.output("export", "--model", "k3.1", "--to", self.folder / "again")
        self.assertEqual(digests(self.folder / "again"), digests(self.k31))
        self.assert_fails(2, f"holds {K3}, not {K31}", "setup", K31, "--model", self.data / "store")

    def test_k31_alone_is_the_default_until_k3_comes(self):
        self.assert_fails(1, f"`deltafin setup {K31}`", "run", "--model", "k3.1", *PROMPT)
        self.assert_fails(2, "another model", "setup", "--model", "k3.1", "--from", "mini")
        self.output("setup", "--model", "k3.1", "--stream")
        self.assertEqual(json.loads(self.output("warm", "--fetch", 2, "--json"))["fetched"], 2)
        self.assertEqual(self.logits_of(), self.logits_of("--model", self.k31))
        self.assertEqual(self.origins(), [K31_NAME, K31])
        wrong = ("--companion", f"dspark={DSPARK}")
        self.assert_fails(2, f"drafter is {K31_DSPARK}", "setup", "--model", "k3.1", *wrong)
        self.output("setup", "--full")
        self.output("setup", "--add-drive", f"{self.folder}/a:1")
        self.assertEqual(self.origins(), [K31_NAME, K31, K31_DSPARK])
        self.assertFalse((self.data / "store").exists())

        self.assert_fails(2, "only store is of K3.1", "setup", "--drive", f"{self.folder}/a:1")

        self.assertRegex(deltafin("setup").stderr.decode(), "installs K3;.*--model k3.1")
        self.assertEqual(self.origins(), [K3_NAME, K3, DSPARK])
        self.assertIn(b"--model k3.1 selects", deltafin("doctor").stderr)
        self.assertNotIn(b"--model k3.1", deltafin("run", *PROMPT).stderr)
        next((self.data / "store/index").glob("main.*.idx")).unlink()
        self.assertIn(b"--model k3.1 selects", deltafin("run", *PROMPT).stderr)

    def test_a_bare_setup_checks_an_offline_import_of_k31(self):
        write_upstream(self.k31, self.folder / "theirs")
        self.output("setup", "--from", self.folder / "theirs", env={"HF_HUB_OFFLINE": "1"})
        self.output("setup")
        self.assertEqual(self.origins(), [K31_NAME, K31, K31_DSPARK])

    def test_a_checkpoint_of_k31_goes_to_its_own_store_and_sees(self):
        self.output("setup", "--from", "mini")
        self.output("setup", "--from", self.k31)
        self.assertIn("Family  Kimi K3.1 Pro\n", self.output("doctor", "--model", "k3.1"))
        ask = ("--chat", "--image", FIRST, "--prompt", "What is this?", "--max-new", 1)
        ours = self.run_json("--model", "k3.1", *ask)
        theirs = self.run_json("--model", make_seeing_mini(self.folder / "k3"), *ask)
        self.assertEqual(ours["prompt_ids"], theirs["prompt_ids"])
        self.assertEqual(ours["stats"]["prompt_tokens"], theirs["stats"]["prompt_tokens"])

    def test_each_reply_names_the_model_that_made_it(self):
        bodies = {
            "/v1/chat/completions": chat(max_tokens=1),
            "/v1/completions": {"prompt": "Hi", "max_tokens": 1},
            "/v1/responses": {"input": "Hi", "max_output_tokens": 16},
            "/v1/messages": chat(max_tokens=1),
        }
        for model, name, other in [(self.k31, K31_NAME, K3_NAME), (MINI, K3_NAME, K31_NAME)]:
            server = Server("--model", model)
            self.addCleanup(server.close)
            self.assertIn(f"{name} from", server.log())
            self.assertEqual(server.status()["model"], name)
            self.assertEqual([each["id"] for each in server.call("/v1/models")[1]["data"]], [name])
            self.assertEqual(server.call(f"/v1/models/{other}")[1]["id"], name)
            for path, body in bodies.items():
                self.assertEqual(server.call(path, body)[1]["model"], name)
                with server.open(path, {**body, "model": other, "stream": True}) as response:
                    parts = [e.get("response", e.get("message", e)) for e in events(response)]
                self.assertEqual({part["model"] for part in parts if "model" in part}, {name})

    def test_a_batch_keeps_to_one_model(self):
        line = {"custom_id": "a", "body": {"model": "mine", "prompt": "Hi", "max_tokens": 1}}
        batch = ("batch", "--input", self.write("in.jsonl", line))
        for model, name, other in [(self.k31, K31_NAME, MINI), (MINI, "mine", self.k31)]:
            results = self.folder / name
            for _ in range(2):
                self.output(*batch, "--output", results, "--model", model)
            self.assert_fails(1, "not a result of", *batch, "--output", results, "--model", other)
            self.assertEqual(json.loads(results.read_text())["response"]["body"]["model"], name)
