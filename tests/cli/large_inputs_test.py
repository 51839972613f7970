"""Each kind of input at ten times its usual size, or more."""

import json

from harness import ProgramTest, deltafin
from seeing_mini import FIRST, ROWS, make_seeing_mini
from server_harness import CITY, Server, chat

MINI = ("--model", "mini")
ENGINE = (*MINI, "--threads", 1)
TURN = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


class LargeInputs(ProgramTest):
    def ids(self, contents, flag="--request"):
        return json.loads(self.output("tokenize", *MINI, flag, self.write("input", contents)))

    def test_a_prompt_of_megabytes_under_a_long_path(self):
        line = "Café 🐟 costs 1.\n"  # The tokenizer's cut at 400,000 falls between lines.
        folder = self.folder.joinpath(*["x" * 200] * 4)
        folder.mkdir(parents=True)
        (folder / "p").write_bytes((line.replace("\n", "\r\n") * 50_000).encode("utf-8-sig"))
        ids = json.loads(self.output("tokenize", *MINI, "--prompt-file", folder / "p"))
        self.assertTrue(ids == self.ids(line.encode(), "--prompt-file") * 50_000)
        run = ("run", *ENGINE, "--prompt-file", folder / "p")
        self.assert_fails(1, f"has {len(ids)} tokens.*takes 1024", *run)

    def test_many_messages_in_each_api(self):
        one, two = (len(self.ids({"messages": TURN * n + TURN[:1]})) for n in (1, 2))
        tokens = one + 9_999 * (two - one)
        messages = TURN * 10_000 + TURN[:1]
        server = Server("--threads", 1)
        self.addCleanup(server.close)
        for path, body in [
            ("chat/completions", {"messages": messages}),
            ("responses", {"input": messages}),
            ("messages", {"messages": messages, "thinking": {"type": "adaptive"}}),
        ]:
            error = server.call(f"/v1/{path}", body)[1]["error"]
            self.assertIn(f"{tokens} tokens > 1024", error["message"])

    def test_many_results_are_put_in_the_order_of_their_calls(self):
        names = list(map(str, range(5000)))
        calls = [{"id": name, "function": {"name": "f"}} for name in names]
        results = [{"role": "tool", "tool_call_id": name, "content": name} for name in names]
        asked = [TURN[0], {"role": "assistant", "tool_calls": calls}]
        ordered = self.ids({"messages": asked + results})
        self.assertTrue(self.ids({"messages": asked + results[::-1]}) == ordered)

    def test_large_schemas_are_enforced_or_refused_with_the_place(self):
        def tools(count):
            function = {"strict": True, "parameters": CITY}
            return chat(tools=[{"function": {"name": f"f{n}", **function}} for n in range(count)])

        def wide(count):
            schema = {"properties": {f"p{n}": {"type": "string"} for n in range(count)}}
            strict = {"schema": schema, "strict": True}
            return chat(response_format={"type": "json_schema", "json_schema": strict})

        server = Server("--threads", 1)
        self.addCleanup(server.close)
        # The prompt's length is looked at only once its schemas have been compiled.
        for body, cause in [
            (tools(2000), "prompt is too long"),
            (tools(20_000), r"`tools\[\d+\].function.parameters.*too large to enforce"),
            (wide(5000), "prompt is too long"),
            (wide(50_000), r"properties.p\d+`.*too large to enforce"),
        ]:
            self.assertRegex(
                server.call("/v1/chat/completions", body)[1]["error"]["message"], cause
            )

    def test_long_stop_strings_hold_back_no_text(self):
        run = (*ENGINE, "--max-new", 12, "--request")
        text = self.run_json(*run, self.write("r", {"prompt": "Once"}))["text"]
        stops = [text[: n % len(text) + 1] + "~" * 50_000 for n in range(64)]
        request = self.write("r", {"prompt": "Once", "stop": stops})
        self.assertEqual(self.run_json(*run, request)["text"], text)

    def test_many_images(self):
        flags = ("--model", make_seeing_mini(self.folder), "--threads", 1, "--max-new", 1)
        report = self.run_json(*flags, "--prompt", "Hi", *["--image", FIRST] * 30)
        self.assertEqual(report["prompt_ids"].count(2325), 30)
        rows = len(report["prompt_ids"]) + 30 * (ROWS - 1)
        self.assertEqual(report["stats"]["prompt_tokens"], rows)

    def test_a_batch_of_many_lines_has_a_result_for_each(self):
        good = {"prompt": "Hi", "max_tokens": 1}
        lines = [{"custom_id": str(n), "body": {} if n % 100 else good} for n in range(20_000)]
        source = self.write("in", "\n".join(map(json.dumps, lines)).encode())
        output = self.output("batch", *ENGINE, "--input", source, "--output", "/dev/stdout")
        results = map(json.loads, output.splitlines())
        faults = sorted((int(r["custom_id"]), r["error"] and r["error"]["line"]) for r in results)
        self.assertTrue(faults == [(n, n + 1 if n % 100 else None) for n in range(20_000)])

    def test_a_chat_beyond_the_context_is_kept_whole_and_can_be_shortened(self):
        file = self.write("chat.json", {"messages": TURN * 10_000})
        done = deltafin("chat", *ENGINE, "--conversation", file, stdin=b"Hi\n/undo\n")
        self.assertIn(b"takes 1024", done.stderr)
        self.assertTrue(json.loads(file.read_text())["messages"] == TURN * 9_999)
