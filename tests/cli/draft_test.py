import json
import shutil
from pathlib import Path

from checkpoints import make_tiny_k31, read_header
from harness import DATA, PROGRAM, TINY, ProgramTest, deltafin

MINI = Path(__file__).resolve().parents[2] / "models/mini-k3"
QWEN = DATA / "tiny-qwen"
K31_DSPARK = Path(PROGRAM).parent / "shapes/dspark"
FRANCE = ("--prompt", "The capital of France is")
IDS = ("--prompt-ids", "5,6,7", "--max-new", 6)


def teach(dspark, text):
    """Rewrites the Markov head so that it guesses what first followed each token of the text."""
    weights = dspark / "model.safetensors"
    contents = bytearray(weights.read_bytes())
    data, header = read_header(weights)
    pairs = [(token, text[text.index(token) + 1]) for token in set(text[:-1])]
    for side in (0, 1):
        entry = header[f"markov_head.markov_w{side + 1}.weight"]
        first, end = (data + offset for offset in entry["data_offsets"])
        contents[first:end] = bytes(end - first)
        for column, pair in enumerate(pairs):
            at = first + 2 * (pair[side] * entry["shape"][1] + column)
            contents[at : at + 2] = b"\x00\x41"  # 8 in BF16
    weights.write_bytes(contents)


class DraftTest(ProgramTest):
    def ask(self, *flags, model="mini"):
        """The ids with their logits' bytes, and the statistics."""
        logits = self.folder / "logits"
        done = deltafin("run", "--model", model, "--json", "--logits-out", logits, *flags)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.notes = done.stderr.decode()
        report = json.loads(done.stdout)
        return (report["ids"], report["text"], logits.read_bytes()), report["stats"]

    def test_each_drafter_gives_the_bytes_of_none(self):
        body = {"messages": [{"role": "user", "content": "What is 47 + 38?"}], "stop": "38 is"}
        for prompt in [
            ("--request", self.write("stop.json", body)),
            (*FRANCE, "--temperature", 1.5, "--seed", 3, "--max-new", 37),
        ]:
            expected, stats = self.ask(*prompt, "--draft", "off")
            self.assertEqual((stats["drafted"], stats["passes"]), (0, len(expected[0])))
            for flags in [
                ("auto",),
                ("lookup", "--draft-width", 63),
                ("dspark",),
                ("qwen", "--draft-model", QWEN),
            ]:
                with self.subTest(flags):
                    self.assertEqual(self.ask(*prompt, "--draft", *flags)[0], expected)
                    self.assertEqual(self.notes, "")

    def test_the_miniatures_dspark_also_works_from_a_store(self):
        _, direct = self.ask(*FRANCE, "--draft", "dspark")
        self.assertGreater(direct["accepted"], 4 * direct["passes"])
        self.output("setup", "--from", "mini", "--model", self.folder / "store")
        _, stored = self.ask(*FRANCE, "--draft", "dspark", model=self.folder / "store")
        self.assertEqual(
            (stored["drafted"], stored["accepted"]), (direct["drafted"], direct["accepted"])
        )

    def test_a_missing_or_broken_drafter_leaves_k3_alone_with_a_notice(self):
        expected, _ = self.ask(*FRANCE, "--draft", "off")
        cut = shutil.copytree(MINI / "dspark", self.folder / "cut")
        weights = cut / "model.safetensors"
        weights.write_bytes(weights.read_bytes()[:-9])
        other = shutil.copytree(MINI / "dspark", self.folder / "other")
        config = json.loads((other / "config.json").read_text())
        (other / "config.json").write_text(json.dumps({**config, "fc_norm": True}))
        rotten = shutil.copytree(MINI / "dspark", self.folder / "rotten")
        sound = (rotten / "model.safetensors").read_bytes()
        header = sound[: 8 + int.from_bytes(sound[:8], "little")]
        (rotten / "model.safetensors").write_bytes(header.ljust(len(sound), b"\xff"))
        for phrase, *flags in [
            ("not finite", "dspark", "--draft-model", rotten),
            ("no Qwen.*--include-qwen", "qwen"),
            ("there is no .*config.json", "dspark", "--draft-model", self.folder / "nowhere"),
            ("is Qwen, and --draft names another", "dspark", "--draft-model", QWEN),
            (
                "is for a model of 9 layers, width 128",
                "dspark",
                "--draft-model",
                DATA / "tiny-dspark",
            ),
            ("model_type", "dspark", "--draft-model", TINY),
            ("model.safetensors", "dspark", "--draft-model", cut),
            ("fc_norm", "dspark", "--draft-model", other),
        ]:
            with self.subTest(phrase):
                answer, stats = self.ask(*FRANCE, "--draft", *flags)
                self.assertEqual((answer, stats["drafted"]), (expected, 0))
                self.assertRegex(self.notes, f"going on without.*{phrase}")

    def test_k31s_dspark_is_accepted_where_it_is_right(self):
        k31 = make_tiny_k31(self.folder / "k31")
        case = json.loads((k31 / "expected.json").read_text())["cases"]["p300"]
        prompt = ("--prompt-ids", ",".join(map(str, case["input_ids"])), "--max-new", 12)
        expected, _ = self.ask(*prompt, "--draft", "off", model=k31)
        self.assertEqual(expected[0], case["greedy_ids"])
        # Its seventh guess is wrong.
        teach(shutil.copytree(K31_DSPARK, k31 / "dspark"), expected[0][:7])
        self.output("setup", "--from", k31, "--model", self.folder / "store")
        for model in (k31, self.folder / "store"):
            answer, stats = self.ask(*prompt, "--draft", "dspark", model=model)
            self.assertEqual((answer, stats["accepted"], self.notes), (expected, 6, ""))
        self.assertEqual((self.ask(*prompt, model=k31)[0], self.notes), (expected, ""))

    def test_a_dspark_serves_only_its_own_model(self):
        k3 = shutil.copytree(TINY, self.folder / "k3")
        k31 = make_tiny_k31(self.folder / "k31")
        for model, own, other, phrase in [
            (k3, DATA / "tiny-dspark", K31_DSPARK, "for Kimi K3.1 Pro, and this model is Kimi K3;"),
            (k31, K31_DSPARK, DATA / "tiny-dspark", "for Kimi K3, and this model is Kimi K3.1 Pro"),
        ]:
            with self.subTest(phrase):
                expected, stats = self.ask(
                    *IDS, "--draft", "dspark", "--draft-model", own, model=model
                )
                self.assertEqual((stats["drafted"] > 0, self.notes), (True, ""))
                self.assert_fails(2, phrase, "run", "--model", model, *IDS, "--draft-model", other)
                shutil.copytree(other, model / "dspark")
                answer, stats = self.ask(*IDS, "--draft", "dspark", model=model)
                self.assertEqual((answer, stats["drafted"]), (expected, 0))
                self.assertRegex(self.notes, f"going on without.*{phrase}")

    def test_bad_flags(self):
        self.assert_fails(2, "none of auto", "run", "--model", "mini", *FRANCE, "--draft", "on")
        self.assert_fails(2, "63", "run", "--model", "mini", *FRANCE, "--draft-width", 64)

    def test_the_benchmark_scripts_drafts_from_an_earlier_arm(self):
        command = ("benchmark", "model", "--model", TINY, "--max-new", 40, "--runs", 1, "--json")
        arms = ("--arm", "", "--arm", "--acceptance 1 --drafter-size 1M", "--arm", "--acceptance 0")
        report = json.loads(self.output(*command, *arms))
        self.assertTrue(report["same_tokens"])
        plain, right, wrong = report["arms"]
        self.assertEqual((plain["drafted"], wrong["drafted"]), (0, 0))
        self.assertGreater(right["accepted"], 0)
        self.assertEqual(right["passes"] + right["accepted"], 40)
        self.assert_fails(2, "earlier arm", *command, "--acceptance", 0.5)
