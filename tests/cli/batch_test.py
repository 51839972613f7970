import fcntl
import json
import signal
import subprocess
import time

from harness import PROGRAM, ProgramTest, deltafin
from server_harness import wait_until

QUESTIONS = [f"What is {17 + 3 * i} + {40 - i}?" for i in range(17)]


def chat_line(custom_id, text, **fields):
    body = {"model": "k3", "messages": [{"role": "user", "content": text}], **fields}
    return {"custom_id": custom_id, "method": "POST", "url": "/v1/chat/completions", "body": body}


def as_jsonl(lines):
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)


class BatchTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.results = self.folder / "results.jsonl"

    def arguments(self, contents, *flags):
        source = self.write(
            "in.jsonl", contents if isinstance(contents, bytes) else as_jsonl(contents).encode()
        )
        return [
            "batch",
            "--model",
            "mini",
            "--input",
            source,
            "--output",
            self.results,
            "--cache-dir",
            self.folder,
            *flags,
        ]

    def batch(self, contents, *flags):
        done = deltafin(*self.arguments(contents, *flags))
        self.assertEqual((done.returncode, done.stdout), (0, b""), done.stderr)
        self.notes = done.stderr.decode()
        return [json.loads(line) for line in self.results.read_text().splitlines()]

    def choices(self, results):
        answered = [result for result in results if result["response"]]
        by_id = {r["custom_id"]: r["response"]["body"]["choices"][0] for r in answered}
        self.assertEqual(len(by_id), len(answered))
        return by_id

    def test_a_few_lines_share_passes_when_every_expert_is_cached(self):
        self.batch([chat_line(q, q, max_tokens=2) for q in QUESTIONS[:3]])
        self.assertIn("up to 3 at a time", self.notes)

    def test_each_answer_is_that_of_a_lone_run_and_passes_are_shared(self):
        lines = [
            chat_line(q, q, max_tokens=30, temperature=i % 2, seed=i)
            for i, q in enumerate(QUESTIONS)
        ]
        results = {r["custom_id"]: r for r in self.batch(lines, "--parallel", 17, "--draft", "off")}
        self.assertRegex(self.notes, r"17 answered, 0 with an error line.* and 3[01] passes")
        for line in lines[::3]:
            alone = self.run_json(
                "--model", "mini", "--request", self.write("one.json", line["body"])
            )
            result = results[line["custom_id"]]
            body = result["response"]["body"]
            self.assertEqual((result["error"], result["response"]["status_code"]), (None, 200))
            self.assertEqual((body["object"], body["model"]), ("chat.completion", "k3"))
            self.assertEqual(body["choices"][0]["message"], alone["message"])
            self.assertEqual(body["choices"][0]["finish_reason"], alone["finish_reason"])
            self.assertEqual(body["usage"]["prompt_tokens"], len(alone["prompt_ids"]))
            self.assertEqual(body["usage"]["completion_tokens"], len(alone["ids"]))

    def test_results_come_as_they_finish_and_flags_fill_in_what_a_request_leaves_out(self):
        lines = [
            {"custom_id": name, "url": "/v1/completions", "body": {"prompt": "Once", **fields}}
            for name, fields in [("long", {"max_tokens": 5}), ("short", {})]
        ]
        results = self.batch(lines, "--parallel", 2, "--max-new", 2)
        bodies = [result["response"]["body"] for result in results]
        self.assertEqual([body["usage"]["completion_tokens"] for body in bodies], [2, 5])
        self.assertEqual(bodies[1]["object"], "text_completion")
        alone = self.run_json("--model", "mini", "--prompt", "Once", "--max-new", 5)
        self.assertEqual(bodies[1]["choices"][0]["text"], alone["text"])

    def test_a_bad_line_gets_an_error_line_of_its_own(self):
        good = chat_line("good", "Hi", max_tokens=2)
        bad = [
            (b"{oops", "JSON"),
            (b'{"custom_id": "caf\xe9"}', "UTF-8"),
            ({"body": good["body"]}, "custom_id"),
            (good, "line 1 has the same"),
            ({**good, "custom_id": "url", "url": "/v1/embeddings"}, "url"),
            ({**good, "custom_id": "kind", "url": "/v1/completions"}, "prompt"),
            ({"custom_id": "typo", "body": {"messages": [{"role": "user"}]}}, "content"),
            (chat_line("n", "Hi", n=99), "`body.n`"),
            (chat_line("long", "a b " * 2000), "takes 1024"),
        ]
        lines = [good, *(line for line, _ in bad)]
        encoded = [line if isinstance(line, bytes) else json.dumps(line).encode() for line in lines]
        for _ in range(2):  # A second run repeats no line.
            results = self.batch(b"\n".join(encoded))
            self.assertEqual((len(results), list(self.choices(results))), (len(lines), ["good"]))
            errors = {r["error"]["line"]: r["error"]["message"] for r in results if r["error"]}
            for number, (_, phrase) in enumerate(bad, 2):
                self.assertIn(phrase, errors[number])
        mended = self.batch([good, chat_line("n", "Hi", max_tokens=2)])
        self.assertEqual([result["custom_id"] for result in mended], ["good", "n"])

    def test_files_as_people_save_them_give_the_same_results(self):
        clean = as_jsonl([chat_line(name, f"Say {name}", max_tokens=6) for name in ("é", "日本")])
        expected = self.choices(self.batch(clean.encode()))
        for saved in [
            clean.replace("\n", "\r\n").encode("utf-8-sig"),
            ("\n" + clean.replace("\n", "\n \t\n")).encode(),
            clean.rstrip().encode(),
            clean.replace("\n", "\r").encode(),
        ]:
            self.batch(saved)
            self.assertIn("2 of 2 requests already", self.notes)
            self.results.unlink()
            self.assertEqual(self.choices(self.batch(saved)), expected)

    def test_a_utf_16_file_is_refused_as_a_whole(self):
        text = "\n" + as_jsonl([chat_line(name, "Hi") for name in "ab"])
        for encoding in ("utf-16", "utf-16-le", "utf-16-be"):
            arguments = self.arguments(text.encode(encoding))
            self.assert_fails(1, "in.jsonl .* of line .*save it as UTF-8", *arguments)
            self.assertFalse(self.results.exists())

    def test_an_interrupted_batch_goes_on_in_mid_reply(self):
        lines = [
            chat_line(str(i), "Tell me a story.", max_tokens=1 + 40 * i, temperature=2, seed=i)
            for i in range(4)
        ]
        expected = self.choices(self.batch(lines, "--parallel", 4))
        tokens = int(self.notes.split("; ")[1].split()[0])
        self.results.unlink()

        slowly = self.arguments(
            lines, "--parallel", 4, "--expert-cache", 0, "--pace", 0.02, "--draft", "off"
        )
        with subprocess.Popen([PROGRAM, *map(str, slowly)], stderr=subprocess.PIPE) as process:
            while process.poll() is None and not (
                self.results.exists() and self.results.read_text().count("\n") >= 2
            ):
                time.sleep(0.01)
            process.send_signal(signal.SIGINT)
            self.assertIn(b"resumes the batch", process.stderr.read())
        self.assertEqual(process.returncode, 130)
        with self.results.open("a") as file:
            file.write('{"id": "batch_req_12')  # As a power cut leaves it.

        partial = self.folder / "results.jsonl.partial"
        journal = partial.read_bytes()
        self.assertEqual(self.choices(self.batch(lines)), expected)
        self.assertLess(int(self.notes.split("; ")[1].split()[0]), tokens - 3 * 35)
        self.assertEqual(list(self.folder.glob("results.jsonl.*")), [])

        self.results.unlink()
        partial.write_bytes(journal)
        self.batch(lines)
        self.assertIn(f"; {tokens} tokens", self.notes)

        self.results.write_text("")
        partial.write_bytes(journal)
        self.batch(lines, "--top-k", 2)
        self.assertIn("begin again", self.notes)

        self.results.unlink()
        partial.write_text("mine")
        self.assert_fails(1, "partial exists", *self.arguments(lines))
        self.assertEqual(partial.read_text(), "mine")

    def start_slowly(self, lines, launcher=()):
        """Returns once the first line has its result."""
        self.results.unlink()
        flags = ["--parallel", 2, "--expert-cache", 0, "--pace", 0.02, "--draft", "off"]
        command = [*launcher, PROGRAM, *map(str, self.arguments(lines, *flags))]
        pipe = subprocess.PIPE
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe)
        self.addCleanup(process.__exit__, None, None, None)
        wait_until(lambda: self.results.exists() and "\n" in self.results.read_text(), "a result")
        return process

    def test_a_hangup_or_a_termination_keeps_every_token_unless_it_is_ignored(self):
        lines = [
            chat_line(str(most), "Tell me a story.", max_tokens=most, temperature=2, seed=3)
            for most in (10, 60)
        ]
        expected = self.choices(self.batch(lines))
        for number in (signal.SIGHUP, signal.SIGTERM):
            with self.subTest(number):
                process = self.start_slowly(lines)
                process.stderr.close()  # As when the terminal is gone.
                process.send_signal(number)
                self.assertEqual(process.wait(120), 128 + number)
                self.assertEqual(self.choices(self.batch(lines)), expected)
                self.assertLessEqual(int(self.notes.split("; ")[1].split()[0]), 60 - 8)

        process = self.start_slowly(lines, launcher=["nohup"])
        process.send_signal(signal.SIGHUP)
        self.assertEqual(process.wait(120), 0)
        self.assertEqual(self.results.read_text().count("\n"), 2)

    def test_an_output_that_is_not_this_batchs_is_left_alone(self):
        lines = [chat_line("a", "Hi", max_tokens=1)]
        for contents in ("my notes", as_jsonl(lines)):
            self.results.write_text(contents)
            self.assert_fails(1, "not the result of a batch", *self.arguments(lines))
            self.assertEqual(self.results.read_text(), contents)
        self.results.unlink()
        self.batch(lines)
        self.assert_fails(1, "answers another request", *self.arguments([chat_line("a", "Ho")]))
        with self.results.open() as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            self.assert_fails(1, "another batch", *self.arguments(lines))

    def test_it_can_write_to_a_pipe(self):
        self.results = "/dev/stdout"
        output = self.output(*self.arguments([chat_line("a", "Hi", max_tokens=1)]))
        self.assertEqual(json.loads(output)["custom_id"], "a")
