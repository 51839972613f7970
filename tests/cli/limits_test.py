"""Stated limits, each at it and just above it, and files under awkward paths."""

import contextlib
import http.client
import json
import os
import resource
import struct
import subprocess
import threading
import zlib
from itertools import islice
from pathlib import Path

from harness import PROGRAM, ProgramTest, deltafin
from server_harness import SLOWLY, Server, chat, events, wait_until

CHAT, PLAIN, COUNT = "/v1/chat/completions", "/v1/completions", "/v1/messages/count_tokens"
MINI = ("--model", "mini")
ENGINE = (*MINI, "--threads", 1)
LINE = {"custom_id": "a", "body": {"prompt": "Hi", "max_tokens": 1}}


def fitting(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}


class CommandLimits(ProgramTest):
    def test_each_flag_takes_its_most_and_refuses_more(self):
        for command, flag, most, more in [
            ("run", "--threads", 1024, 1025),
            ("run", "--temperature", 100, 100.001),
            ("run", "--pace", 1000, 1000.001),
            ("run", "--rank-timeout", 86400, 86400.001),
            ("run", "--seed", 2**64 - 1, 2**64),
            ("serve", "--port", 65535, 65536),
            ("serve", "--parallel", 1024, 1025),
            ("serve", "--queue", 100_000, 100_001),
            ("serve", "--max-connections", 4096, 4097),
            ("serve", "--max-request-bytes", 2**30, 2**30 + 1),
            ("serve", "--idle-timeout", 86400, 86401),
            ("serve", "--stop-timeout", 86400, 86401),
            ("plan", "--hosts", 1024, 1025),
            ("setup", "--workers", 64, 65),
            ("setup", "--copies", "100%", "100.1%"),
            ("synth", "--layers", 256, 257),
            ("synth", "--experts", 4096, 4097),
        ]:
            with self.subTest(flag):
                # Values are read before help is shown, so nothing runs.
                self.output(command, flag, most, "--help")
                self.assert_fails(2, f"{flag}: '{more}' is not", command, flag, more, "--help")

    def test_an_image_65500_pixels_wide(self):
        def tokenize(width):
            png = b"\x89PNG\r\n\x1a\n"
            header = b"IHDR" + struct.pack(">IIB4x", width, 1, 8)
            for chunk in (header, b"IDAT" + zlib.compress(bytes(width + 1)), b"IEND"):
                png += (len(chunk) - 4).to_bytes(4, "big") + chunk
                png += zlib.crc32(chunk).to_bytes(4, "big")
            return "tokenize", *MINI, "--prompt", "", "--image", self.write("a.png", png)

        markup = "<|media_begin|>image 65500x1<|media_content|><|media_pad|><|media_end|>"
        expected = self.output("tokenize", *MINI, "--special", "--prompt", markup)
        self.assertEqual(self.output(*tokenize(65_500)), expected)
        self.assert_fails(1, "65501x1.*65500", *tokenize(65_501))

    def test_a_batch_line_beyond_the_context_has_the_code_for_that(self):
        source = self.write("in", {"custom_id": "a", "body": {"prompt": [7] * 1025}})
        result = self.output("batch", *ENGINE, "--input", source, "--output", "/dev/stdout")
        self.assertEqual(json.loads(result)["error"]["code"], "context_length_exceeded")


class ServerLimits(ProgramTest):
    """With the default of each."""

    @classmethod
    def setUpClass(cls):
        cls.server = Server("--threads", 1, "--prefix-cache", 0)
        cls.addClassCleanup(cls.server.close)

    def accepted(self, path, body):
        status, reply = self.server.call(path, body)
        self.assertEqual(status, 200, reply)
        return reply

    def assert_refused(self, phrase, path, body, status=400):
        answer = self.server.call(path, body)
        self.assertEqual(answer[0], status, answer)
        self.assertRegex(answer[1]["error"]["message"], phrase)

    def test_a_head_of_16_kib(self):
        def status(start, end, size):
            with self.server.connect() as connection:
                connection.sendall(start.ljust(size - len(end), b"x") + end)
                response = http.client.HTTPResponse(connection)
                response.begin()
                self.assertEqual(b"over 16384 bytes" in response.read(), response.status == 431)
                return response.status

        line = b"GET /health HTTP/1.1\r\n"
        for name, start, end in [
            ("one field", line + b"X: ", b"\r\n\r\n"),
            ("many fields", line + b"X: 123456789\r\n" * 1100 + b"Y: ", b"\r\n\r\n"),
            ("the target", b"GET /health?", b" HTTP/1.1\r\n\r\n"),
        ]:
            with self.subTest(name):
                self.assertEqual(status(start, end, 16_384), 200)
                self.assertEqual(status(start, end, 16_385), 431)

    def test_a_body_of_16_mb(self):
        body = json.dumps(chat()).encode()
        self.assertEqual(self.accepted(COUNT, body.rjust(16_000_000)), self.accepted(COUNT, body))
        self.assert_refused("over 16000000 bytes", COUNT, body.rjust(16_000_001), 413)

    def test_two_million_values(self):
        def body(values):  # Six are the request's own.
            return chat(ignored=[0] * (values - 6))

        self.assertEqual(self.accepted(COUNT, body(2_000_000)), self.accepted(COUNT, chat()))
        self.assert_refused("more than 2000000 values", COUNT, body(2_000_001))

    def test_the_context(self):
        for tokens, written in [(1023, 2), (1024, 1)]:
            reply = self.accepted(PLAIN, {"prompt": [7] * tokens, "logit_bias": {"7": 100}})
            self.assertEqual(reply["choices"][0]["finish_reason"], "length")
            self.assertEqual(reply["usage"]["total_tokens"], tokens + written)
        self.assert_refused("1025 tokens > 1024 maximum", PLAIN, {"prompt": [7] * 1025})

    def test_64_answers(self):
        choices = self.accepted(PLAIN, {"prompt": "Once", "n": 64, "max_tokens": 2})["choices"]
        self.assertEqual([choice["index"] for choice in choices], list(range(64)))
        self.assertEqual(len({choice["text"] for choice in choices}), 1)

    def test_20_likeliest_tokens(self):
        body = chat(reasoning_effort="none", max_tokens=2, logprobs=True, top_logprobs=20)
        reply = self.accepted(CHAT, body)
        self.assertEqual(len(reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]), 20)
        for path, body in [
            (CHAT, chat(logprobs=True, top_logprobs=21)),
            (PLAIN, {"prompt": "Hi", "logprobs": 21}),
            ("/v1/responses", {"input": "Hi", "top_logprobs": 21}),
        ]:
            self.assert_refused("logprobs` must be .* 0 to 20", path, body)

    def test_other_fields(self):
        for field, most, more, cause in [
            ("model", "m" * 256, "m" * 257, "at most 256 bytes"),
            ("repetition_penalty", 100, 100.001, "0.01 to 100"),
            ("logit_bias", {"2559": 1}, {"2560": 1}, "2560.*end at 2559"),
        ]:
            self.accepted(PLAIN, {**LINE["body"], field: most})
            self.assert_refused(f"`{field}`.*{cause}", PLAIN, {"prompt": "Hi", field: more})

    def test_the_budgets_at_which_the_effort_changes(self):
        """Only the same effort finds the whole of its prompt saved."""
        for budget, effort in [(4095, "low"), (4096, "high"), (16383, "high"), (16384, "max")]:
            body = chat(str(budget), max_tokens=1)
            tokens = self.accepted(CHAT, {**body, "reasoning_effort": effort})["usage"]
            body["thinking"] = {"type": "enabled", "budget_tokens": budget}
            usage = self.accepted("/v1/messages", body)["usage"]
            self.assertEqual(usage["cache_read_input_tokens"], tokens["prompt_tokens"], budget)

    def test_blanks_and_digits_in_a_row(self):
        def content(schema, bias):
            body = chat(reasoning_effort="none", max_tokens=42, logit_bias=bias, **fitting(schema))
            return self.accepted(CHAT, body)["choices"][0]["message"]["content"]

        space, bracket, one = "220", "58", "16"
        self.assertRegex(content({"type": "array"}, {space: 100, bracket: 50}), r"^ {16}\[ {24}\S")
        self.assertEqual(content({"type": "integer"}, {one: 100}).strip(), "1" * 20)

    def test_values_nested_64_deep(self):
        def body(depth):  # Through references, since the request's own JSON has a limit too.
            arrays = {
                str(level): {"type": "array", "minItems": 1, "items": {"$ref": f"#/d/{level + 1}"}}
                for level in range(depth)
            }
            schema = {"$ref": "#/d/0", "d": {**arrays, str(depth): {"type": "null"}}}
            return chat(**fitting(schema))

        # The schema is too long for the miniature, which is found only once it has been compiled.
        self.assert_refused("prompt is too long", CHAT, body(64))
        self.assert_refused("within 64 levels of nesting", CHAT, body(65))

    def test_512_connections(self):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 1024), hard))  # A Mac's is 256.
        server = Server("--threads", 1, "--idle-timeout", 1000)
        self.addCleanup(server.close)
        with contextlib.ExitStack() as stack:
            *_, last, further = (stack.enter_context(server.connect()) for _ in range(513))
            last.sendall(b"GET /health HTTP/1.1\r\n\r\n")
            self.assertEqual((last.recv(12)[9:], further.recv(12)[9:]), (b"200", b"503"))

    def test_64_requests_in_the_queue(self):
        slowly = ("--expert-cache", 0, "--pace", 0.0001, "--stop-timeout", 0)
        server = Server("--threads", 1, "--parallel", 1, *slowly)
        self.addCleanup(server.close)
        with contextlib.ExitStack() as stack:
            statuses = [stack.enter_context(server.stream(chat())).status for _ in range(66)]
        self.assertEqual(statuses, [200] * 65 + [429])

    def test_the_last_eight_replies_that_were_left_are_remembered(self):
        server = Server("--threads", 1, *SLOWLY)
        self.addCleanup(server.close)
        letters = {str(token): 100 for token in range(64, 90)}

        def begin(number):
            """Five letters at random, unless the reply is taken up again."""
            body = {"prompt": [number], "temperature": 100, "top_k": 26, "logit_bias": letters}
            left = server.log().count(" 499 ")
            retry = {"X-Stainless-Retry-Count": "1"}
            with server.open(PLAIN, {**body, "stream": True}, retry) as response:
                text = (c for event in events(response) for c in event["choices"][0]["text"])
                start = "".join(islice(text, 5))
            wait_until(lambda: server.log().count(" 499 ") > left, "the client leave")
            return start

        ninth_last, eighth_last, *_ = map(begin, range(9))
        self.assertEqual(begin(1), eighth_last)
        self.assertNotEqual(begin(0), ninth_last)


class Paths(ProgramTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(os.chdir, Path.cwd())
        os.chdir(self.folder)

    def chat(self, name, stdin=b"Hi"):
        return deltafin("chat", *ENGINE, "--max-new", 1, "--conversation", name, stdin=stdin)

    def asked(self, name):
        return [
            message["content"] for message in json.loads(Path(name).read_text())["messages"][::2]
        ]

    def assert_keeps_a_chat(self, name):
        done = self.chat(name)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(self.asked(name), ["Hi"])

    def test_a_leading_dash_a_link_and_a_pipe(self):
        def ways(contents):
            os.mkfifo("pipe")
            self.write("-pipe", contents)
            Path("link").symlink_to("-pipe")
            yield from ("-pipe", "link")
            data = Path("link").read_bytes()
            threading.Thread(target=Path("pipe").write_bytes, args=[data], daemon=True).start()
            yield "pipe"
            for name in ("pipe", "link"):
                Path(name).unlink()

        for flag, contents in [("--prompt-file", b"Hi"), ("--request", LINE["body"])]:
            for name in ways(contents):
                self.assertEqual(self.output("tokenize", *MINI, flag, name), "[1827]\n")
        for name in ways(LINE):
            self.output("batch", *ENGINE, "--input", name, "--output", f"-{name}.out")
            self.assertIsNone(json.loads(Path(f"-{name}.out").read_text())["error"])

    def test_a_path_that_cannot_be_opened_is_refused_with_the_cause(self):
        Path("loop").symlink_to("loop")
        for name, cause in [("loop", "symbolic links"), ("x" * 256, "too long")]:
            self.assert_fails(1, cause, "tokenize", *MINI, "--prompt-file", name)
            self.assert_fails(1, cause, "chat", *ENGINE, "--conversation", name)

    def test_a_chat_under_the_longest_name(self):
        self.assert_keeps_a_chat("x" * 255)

    def test_saving_a_chat_leaves_the_files_beside_it_alone(self):
        mine = self.write("chat.new", b"mine")
        self.assert_keeps_a_chat("chat")
        self.assertEqual(sorted(path.name for path in Path().iterdir()), ["chat", "chat.new"])
        self.assertEqual(mine.read_bytes(), b"mine")

    def test_a_new_chat_is_saved_where_its_link_leads(self):
        Path("link").symlink_to("chat")
        self.assert_keeps_a_chat("link")
        self.assertTrue(Path("link").is_symlink())

    def test_a_pipe_is_refused_as_a_chats_file_without_waiting_for_a_writer(self):
        os.mkfifo("pipe")
        command = [PROGRAM, "chat", *MINI, "--conversation", "pipe"]
        done = subprocess.run(command, input=b"", capture_output=True, timeout=20, check=False)
        self.assertRegex(done.stderr.decode(), "pipe.* not (a plain|an ordinary) file")

    def test_an_output_whose_name_leaves_no_room_for_the_journal_is_refused_at_once(self):
        batch = ("batch", *ENGINE, "--input", self.write("in", LINE), "--output")
        self.output(*batch, "x" * 247)
        self.assert_fails(1, "partial.*too long", *batch, "x" * 248)

    def test_utf_16_that_is_piped_to_a_chat_is_refused(self):
        # One byte of 上 is that of a newline.
        done = self.chat("chat", "to 上海\r\n".encode("utf-16"))
        self.assertEqual((done.returncode, self.asked("chat")), (1, []))
        self.assertIn(b"save it as UTF-8", done.stderr)
