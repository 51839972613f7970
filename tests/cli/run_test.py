import json
import signal
import subprocess
from array import array

from harness import DATA, PROGRAM, TINY, ProgramTest, deltafin

MINI = ("--model", "mini")


class Answers(ProgramTest):
    def test_every_recorded_case_of_the_miniature(self):
        cases = json.loads((DATA / "mini-k3-expected.json").read_text())["cases"]
        self.assertEqual(len(cases), 16)
        for case in cases:
            with self.subTest(case["name"]):
                request = self.write("request.json", case["request"])
                result = self.run_json(*MINI, "--request", request)
                self.assertEqual(result["ids"], case["greedy_ids"])
                for key in ("prompt_ids", "text", "finish_reason"):
                    self.assertEqual(result[key], case[key])
                if "message" in case:
                    self.assertEqual(result["message"]["content"] or "", case["message"]["content"])
                ids = json.loads(self.output("tokenize", *MINI, "--request", request))
                self.assertEqual(ids, case["prompt_ids"])

    def test_the_answer_goes_to_stdout_and_the_rest_to_stderr(self):
        done = deltafin("run", *MINI, "--chat", "--prompt", "What is 47 + 38?", "--stats")
        self.assertEqual(done.stdout, b"47 + 38 = 85.\n")
        self.assertIn(b"Thinking: The user asks", done.stderr)
        self.assertIn(b"tok/s", done.stderr)

    def test_every_way_to_give_a_prompt(self):
        text = "The capital of\nFrance is"
        ids = self.output("tokenize", *MINI, "--prompt", text)
        saved = text.replace("\n", "\r\n")
        for args, stdin in [
            (["--prompt", text], b""),
            (["--prompt-ids", ids], b""),
            (["--prompt-file", self.write("a.txt", saved.encode("utf-8-sig"))], b""),
            (["--request", self.write("c.json", {"prompt": text})], b""),
            ([], text.encode()),
        ]:
            result = self.run_json(
                *args, "--max-new", 1, stdin=stdin, env={"DELTAFIN_ROOT": "mini"}
            )
            self.assertEqual(result["prompt_ids"], json.loads(ids), args)
        path = self.write("b.txt", saved.encode("utf-16"))
        self.assert_fails(1, "b.txt .*line 1.*as UTF-8", "run", *MINI, "--prompt-file", path)

    def test_tokenize_knows_special_tokens_only_when_asked(self):
        prompt = ("tokenize", *MINI, "--prompt", "<|open|>")
        self.assertEqual(json.loads(self.output(*prompt, "--special")), [2307])
        self.assertNotIn(2307, json.loads(self.output(*prompt)))

    def test_a_seed_repeats_and_a_flag_beats_the_request(self):
        request = self.write(
            "r.json", {"prompt": "The capital of", "temperature": 1, "max_tokens": 99}
        )

        def sample(seed):
            return self.run_json(*MINI, "--request", request, "--seed", seed, "--max-new", 3)["ids"]

        texts = [sample(seed) for seed in range(4)]
        self.assertEqual(sample(2), texts[2])
        self.assertEqual({len(text) for text in texts}, {3})
        self.assertGreater(len(set(map(tuple, texts))), 1)

    def test_a_stop_string_and_a_full_context_end_the_text(self):
        request = self.write("r.json", {"prompt": "The capital of France is", "stop": "."})
        result = self.run_json(*MINI, "--request", request)
        self.assertEqual((result["text"], result["finish_reason"]), (" Paris", "stop"))

        config = json.loads((TINY / "config.json").read_text())
        config["text_config"]["max_position_embeddings"] = 5
        for file in TINY.glob("model*"):
            (self.folder / file.name).symlink_to(file)
        self.write("config.json", config)
        result = self.run_json("--model", self.folder, "--prompt-ids", "1,2,3")
        self.assertEqual((len(result["ids"]), result["finish_reason"]), (3, "length"))


class Records(ProgramTest):
    def test_logits_trace_and_statistics_agree(self):
        logits_path, trace_path = self.write("logits", b"old"), self.folder / "trace"
        result = self.run_json(
            *("--model", TINY, "--prompt-ids", "5,6,7", "--max-new", 3, "--expert-cache", 0),
            *("--logits-out", logits_path, "--router-trace", trace_path),
        )
        logits = array("f", logits_path.read_bytes())
        rows = [logits[start : start + 512] for start in range(0, len(logits), 512)]
        self.assertEqual([row.index(max(row)) for row in rows], result["ids"])

        lines = [list(map(int, line.split())) for line in trace_path.read_text().splitlines()]
        self.assertEqual(
            [line[:2] for line in lines], [[t, n] for t in range(5) for n in range(1, 9)]
        )
        # The three positions of the prompt are one pass.
        uses = {(max(line[0], 2), line[1], expert) for line in lines for expert in line[2:]}
        stats = result["stats"]
        reads, wrong_guesses = stats["expert_reads"], stats["guesses"] - stats["guesses_used"]
        self.assertEqual(stats["passes"], 3)
        self.assertIn(reads - len(uses), range(wrong_guesses + 1))
        self.assertEqual(stats["expert_bytes_read"], reads * 3 * (96 * 64 * 17 // 32))
        self.assertEqual(stats["cache_hit_rate"], 0)
        self.assertGreater(stats["expert_read_gb_s"], 0)
        self.assertEqual((stats["exact"], stats["spine"]), (True, "exact"))
        self.assertNotIn("pace_gb_s", stats)

    def test_a_lossy_spine_and_emulated_drives_are_labelled(self):
        done = deltafin(
            *("run", "--model", TINY, "--prompt-ids", 1, "--max-new", 1, "--json", "--stats"),
            *("--spine", "int8", "--pace", 2.5),
        )
        stats = json.loads(done.stdout)["stats"]
        self.assertEqual(
            [stats[key] for key in ("exact", "spine", "pace_gb_s")], [False, "int8", [2.5]]
        )
        for phrase in (b"int8 is lossy", b"lossy weights", b"2.5 GB/s, emulated"):
            self.assertIn(phrase, done.stderr)

    def test_ctrl_c_keeps_what_was_written(self):
        logits = "/dev/stderr"
        command = [PROGRAM, "run", "--model", TINY, "--prompt-ids", "1", "--json"]
        with subprocess.Popen(
            [*command, "--logits-out", logits], stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as process:
            process.stderr.read(1)  # The pipe fills long before a stop token comes.
            process.send_signal(signal.SIGINT)
            output, _ = process.communicate()
        self.assertEqual(process.returncode, 130)
        result = json.loads(output)
        self.assertTrue(result["interrupted"])
        self.assertGreater(len(result["ids"]), 0)
