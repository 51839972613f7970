import json
import shutil

from harness import DATA, TINY, ProgramTest, deltafin
from seeing_mini import FIRST, ROWS, SECOND, data_url, encoded, make_seeing_mini
from server_harness import Server, chat

CHAT = "/v1/chat/completions"
QUESTION = "What is this?"


def showing(url, **fields):
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": QUESTION}]
    return chat(parts, max_tokens=8, **fields)


class ImageTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.model = make_seeing_mini(self.folder)
        damaged = bytearray(FIRST.read_bytes())
        damaged[len(damaged) // 2] ^= 1
        self.damaged = self.write("damaged.png", bytes(damaged))

    def logits(self, *flags):
        self.report = self.run_json(
            "--model", self.model, "--max-new", 8, "--logits-out", self.folder / "logits", *flags
        )
        return (self.folder / "logits").read_bytes()

    def test_each_slot_of_the_ids_takes_the_next_image(self):
        case = json.loads((TINY / "expected.json").read_text())["cases"]["two_images"]
        flags = (
            "--model",
            TINY,
            "--prompt-ids",
            ",".join(map(str, case["input_ids"])),
            "--image",
            SECOND,
        )
        report = self.run_json(*flags, "--image", FIRST, "--max-new", 32)
        self.assertEqual(
            (report["prompt_ids"], report["stats"]["prompt_tokens"]),
            (case["input_ids"], case["positions"]),
        )
        self.assertEqual(report["ids"], case["greedy_ids"][: len(report["ids"])])
        self.assert_fails(1, "2 image slot.*1 image", "run", *flags)

    def test_a_flag_and_a_data_url_give_the_same_whatever_the_name(self):
        odd = shutil.copy(FIRST, self.folder / "a photo.JPG")
        by_flag = self.logits("--chat", "--prompt", QUESTION, "--image", odd)
        request = self.write("r.json", showing(data_url(FIRST)))
        self.assertEqual(self.logits("--request", request), by_flag)
        self.assertEqual(
            json.loads(self.output("tokenize", "--model", "mini", "--request", request)),
            self.report["prompt_ids"],
        )
        self.assertNotEqual(self.logits("--chat", "--prompt", QUESTION, "--image", SECOND), by_flag)
        markup = "<|media_begin|>image 100x70<|media_content|><|media_pad|><|media_end|>"
        self.assertEqual(
            *(
                self.logits("--prompt", text, "--image", FIRST)
                for text in ("It is", markup + "It is")
            )
        )

    def test_what_cannot_be_seen_is_refused_with_the_cause(self):
        for phrase, model, image in [
            ("no vision tower", "mini", FIRST),
            ("a.png.*TIFF", self.model, self.write("a.png", b"II*\0" + bytes(40))),
            ("b.png.*truncated GIF", self.model, self.write("b.png", b"GIF89a" + bytes(4))),
            ("image 1.*damaged", self.model, self.damaged),
            ("nothing.png", self.model, self.folder / "nothing.png"),
        ]:
            self.assert_fails(
                1, phrase, "run", "--model", model, "--chat", "--prompt", "Hi", "--image", image
            )

    def test_a_chat_takes_a_failed_message_out_of_its_file_again(self):
        file = self.folder / "chat.json"
        flags = ("--model", self.model, "--conversation", file, "--max-new", 2)
        self.output("chat", *flags, stdin=b"Hi")
        before = file.read_bytes()
        done = deltafin("chat", *flags, stdin=f"/image {self.damaged}\nAnd this?".encode())
        self.assertIn(b"damaged", done.stderr)
        self.assertEqual(file.read_bytes(), before)

    def test_a_chat_keeps_its_images_and_drops_a_damaged_one(self):
        file = self.folder / "chat.json"
        spaced = shutil.copy(FIRST, self.folder / "my picture.png")
        lines = [
            f"/image {self.damaged}",
            "Hi",
            "/image " + str(spaced).replace(" ", "\\ "),
            "Hello",
            f"/edit {QUESTION}",
        ]
        done = deltafin(
            "chat",
            "--model",
            self.model,
            "--conversation",
            file,
            "--max-new",
            8,
            "--cache-dir",
            self.folder,
            stdin="\n".join(lines).encode(),
        )
        self.assertIn(b"damaged", done.stderr)
        asked, reply = json.loads(file.read_text())["messages"]
        self.assertEqual(asked, showing(data_url(FIRST))["messages"][0])
        self.logits("--chat", "--prompt", QUESTION, "--image", FIRST)
        self.assertEqual(reply, self.report["message"])

    def test_a_gif_and_a_bmp_are_seen_as_their_pixels(self):
        ask = ("--chat", "--prompt", QUESTION, "--image")
        gif, png, bmp = (DATA / "images" / n for n in ("palette.gif", "palette.png", "rgb.bmp"))
        self.assertEqual(self.logits(*ask, gif), self.logits(*ask, png))
        self.assertNotEqual(self.logits(*ask, bmp), self.logits(*ask, png))

    def test_a_damaged_image_fails_only_its_line_of_a_batch(self):
        lines = [
            {"custom_id": path.name, "body": showing(data_url(path), n=2)}
            for path in (self.damaged, FIRST)
        ]
        source = self.write("in.jsonl", "\n".join(map(json.dumps, lines)).encode())
        results = self.output(
            "batch", "--model", self.model, "--input", source, "--output", "/dev/stdout"
        )
        bad, good = map(json.loads, results.splitlines())
        self.assertIn("damaged", bad["error"]["message"])
        self.assertEqual(good["response"]["status_code"], 200)

    def serve(self):
        server = Server("--model", self.model)
        self.addCleanup(server.close)
        return server

    def test_all_three_apis_show_the_same_image_also_in_a_tools_result(self):
        """Each finds the whole of its prompt saved by the one before."""
        server = self.serve()
        url = data_url(FIRST)
        image = {
            "type": "image",
            "source": {"type": "base64", "media_type": "image/png", "data": encoded(FIRST)},
        }
        input_image = {"type": "input_image", "image_url": url}
        asked = {"role": "user", "content": "Look."}
        call = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
        for completions, responses, messages in [
            (
                showing(url)["messages"],
                [
                    {
                        "role": "user",
                        "content": [input_image, {"type": "input_text", "text": QUESTION}],
                    }
                ],
                [{"role": "user", "content": [image, {"type": "text", "text": QUESTION}]}],
            ),
            (
                [
                    asked,
                    {"role": "assistant", "tool_calls": [call]},
                    {
                        "role": "tool",
                        "tool_call_id": "c",
                        "content": [{"type": "image_url", "image_url": {"url": url}}],
                    },
                ],
                [
                    asked,
                    {"type": "function_call", "call_id": "c", **call["function"]},
                    {"type": "function_call_output", "call_id": "c", "output": [input_image]},
                ],
                [
                    asked,
                    {
                        "role": "assistant",
                        "content": [{"type": "tool_use", "id": "c", "name": "look", "input": {}}],
                    },
                    {
                        "role": "user",
                        "content": [
                            {"type": "tool_result", "tool_use_id": "c", "content": [image]}
                        ],
                    },
                ],
            ),
        ]:
            body = {"messages": completions, "reasoning_effort": "none", "max_tokens": 1}
            tokens = server.ask(body)["usage"]["prompt_tokens"]
            ids = self.output(
                "tokenize", "--model", "mini", "--request", self.write("r.json", body)
            )
            self.assertEqual(tokens, len(json.loads(ids)) + ROWS - 1)
            _, reply = server.call(
                "/v1/responses",
                {"input": responses, "reasoning": {"effort": "none"}, "max_output_tokens": 1},
            )
            self.assertEqual(reply["usage"]["input_tokens_details"]["cached_tokens"], tokens)
            _, reply = server.call("/v1/messages", {"messages": messages, "max_tokens": 1})
            self.assertEqual(reply["usage"]["cache_read_input_tokens"], tokens)
            self.assertEqual(
                server.call("/v1/messages/count_tokens", {"messages": messages})[1]["input_tokens"],
                tokens,
            )

    def test_waiting_images_are_bounded(self):
        heavy = self.write("heavy.png", FIRST.read_bytes() + bytes(700_000))
        server = Server(
            "--model",
            self.model,
            "--max-request-bytes",
            "1M",
            "--ram",
            "200M",
            "--parallel",
            1,
            "--expert-cache",
            0,
            "--pace",
            0.0001,
            "--stop-timeout",
            0,
        )
        self.addCleanup(server.close)
        statuses = []
        for _ in range(7):
            response = server.stream(showing(data_url(heavy)))
            self.addCleanup(response.close)
            statuses.append(response.status)
        self.assertEqual(statuses, [200] * 5 + [429] * 2)

    def test_the_server_fetches_nothing_and_names_what_is_wrong(self):
        server = self.serve()
        for url, phrase in [
            (f"{server.url}/icon.svg", "fetches no URL"),
            (FIRST.as_uri(), "opens no path"),
            (str(FIRST), "opens no path"),
            ("data:image/png;base64,@@", "base64"),
            (data_url(self.damaged), "damaged"),
        ]:
            status, reply = server.call(CHAT, showing(url))
            self.assertEqual(status, 400)
            self.assertIn(phrase, reply["error"]["message"])
        self.assertEqual(server.ask(showing(data_url(FIRST)))["usage"]["completion_tokens"], 8)
