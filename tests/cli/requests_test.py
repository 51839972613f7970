"""Requests that are easy to get wrong: histories, continued replies, schemas and thinking."""

import base64
import json
import struct
import tempfile
import unittest
import zlib
from pathlib import Path

from harness import DATA, ProgramTest, deltafin
from seeing_mini import FIRST, make_seeing_mini
from server_harness import CITY, FRANCE, GET_WEATHER, Server, chat, events

CHAT = "/v1/chat/completions"
RESPONSES = "/v1/responses"
MESSAGES = "/v1/messages"
CASES = [json.loads(line) for line in (DATA / "requests.jsonl").read_text().splitlines()]
WEATHER_TOOL = {"type": "function", "function": {**GET_WEATHER, "parameters": CITY}}


def setUpModule():
    global server
    folder = tempfile.TemporaryDirectory()
    unittest.addModuleCleanup(folder.cleanup)
    server = Server("--model", make_seeing_mini(Path(folder.name)))
    unittest.addModuleCleanup(server.close)


def text_of(reply):
    if "choices" in reply:
        return reply["choices"][0]["message"]["content"]
    blocks = reply.get("content") or reply["output"][-1]["content"]
    return blocks[-1]["text"]


def thinking_of(reply):
    return reply["choices"][0]["message"].get("reasoning_content", "")


def damaged_image(width, height):
    """A part with a PNG whose header is sound, so that only decoding shows the damage."""
    png = b"\x89PNG\r\n\x1a\n"
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    for chunk in (header, b"IDAT" + bytes(9), b"IEND"):
        png += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return {"type": "image_url", "image_url": "data:;base64," + base64.b64encode(png).decode()}


class RequestTest(ProgramTest):
    def post(self, route, body, status=200):
        """The reply, with its headers under that key."""
        with server.open(route, body) as response:
            reply = json.load(response)
            self.assertEqual(response.status, status, reply)
            return {**reply, "headers": response.headers}

    def refusal(self, route, body):
        return self.post(route, body, 400)["error"]["message"]

    def ids(self, body):
        request = self.write("request.json", body)
        return json.loads(self.output("tokenize", "--model", "mini", "--request", request))


class CasesTest(RequestTest):
    def replies(self, kind, status=200):
        cases = [case for case in CASES if case["kind"] == kind]
        self.assertEqual(len(cases), 2)
        return [self.post(case["route"], case["body"], status) for case in cases]

    def test_each_is_answered_from_its_history(self):
        for kind, phrases in [
            ("calls-split-by-an-item", ("Oslo: snowy", "Paris: sunny.*Rome: rainy")),
            ("continue-reply", (r"^ Tokyo\.$", "^ lived ")),
            ("custom-tool", ("Lima", "Tokyo")),
            ("gif", (".", "Tokyo")),
            ("no-limit-minus-one", ("17", "Tokyo")),
            ("orphan-result", ("Nairobi", "Tokyo")),
            ("pdf-in-history", (".", "Tokyo")),
            ("top-p-zero", ("7", "Tokyo")),
            ("loose-response-format", ('^{"price"', '^{"tags"')),
            ("unknown-format", ('^{"secret"', '^{"folder"')),
        ]:
            for reply, phrase in zip(self.replies(kind), phrases, strict=True):
                self.assertRegex(text_of(reply), phrase, kind)

    def test_headers_name_what_is_left_out_or_not_enforced(self):
        def headers(kind, name):
            return [reply["headers"][f"Deltafin-{name}"] for reply in self.replies(kind)]

        schema = "response_format.json_schema.schema.properties."
        self.assertEqual(
            headers("loose-response-format", "Not-Enforced"),
            [schema + "price.anyOf[1].pattern", schema + "tags.uniqueItems"],
        )
        self.assertEqual(headers("custom-tool", "Not-Enforced"), [None, "tools[0].format"])
        self.assertEqual(headers("namespace-tools", "Left-Out"), ["tools[2]", None])
        self.assertEqual(headers("gif", "Left-Out"), [None, None])

    def test_refusals_name_the_field_or_the_remedy(self):
        self.assertEqual(
            [reply["error"]["param"] for reply in self.replies("malformed-declaration", 400)],
            ["response_format.json_schema.schema", "messages[0].content"],
        )
        for reply in self.replies("item-reference", 400):
            self.assertIn("`store: false`", reply["error"]["message"])

    def test_a_call_has_its_namespace_apart(self):
        calls = [reply["output"][-1] for reply in self.replies("namespace-tools")]
        self.assertEqual(
            [(call["namespace"], call["name"]) for call in calls],
            [("mcp__forecast", "get_weather"), ("mcp__sky__", "get_weather")],
        )

    def test_a_result_is_shown_under_the_tool_that_was_called(self):
        bodies = [case["body"] for case in CASES if case["kind"] == "result-given-to-wrong-tool"]
        for body, name in zip(bodies, ("calculator", "get_weather"), strict=True):
            *before, result = body["messages"]
            named = {**body, "messages": [*before, {**result, "name": name}]}
            self.assertEqual(self.ids(body), self.ids(named))

    def test_template_arguments_turn_thinking_off(self):
        self.assertEqual(
            [thinking_of(reply) for reply in self.replies("template-kwargs")], ["", ""]
        )


class HistoryTest(RequestTest):
    def test_an_orphan_gets_a_stand_in_though_moonshots_renderer_refuses_it(self):
        result = {"role": "tool", "tool_call_id": "lost", "content": "42"}
        body = {"messages": [result, *chat()["messages"]]}
        named = {"messages": [{**result, "name": "unknown_tool"}, *chat()["messages"]]}
        self.assertEqual(self.post(CHAT, body)["usage"]["prompt_tokens"], len(self.ids(named)))
        request = self.write("orphan.json", body)
        self.assertIn("Paris", self.output("run", "--model", "mini", "--request", request))
        self.assert_fails(1, "answers no call", "tokenize", "--model", "mini", "--request", request)

    def test_a_bad_image_is_refused_only_in_the_newest_message(self):
        sound = FIRST.read_bytes()
        damaged = sound[:100] + bytes(100) + sound[200:]
        urls = ["data:;base64," + base64.b64encode(file).decode() for file in (b"<svg/>", damaged)]
        for url in [*urls, "https://example.com/a.png"]:
            body = chat([{"type": "image_url", "image_url": {"url": url}}])
            self.assertIn("`messages[0].content[0]`", self.refusal(CHAT, body))
            reply = self.post(CHAT, {"messages": body["messages"] + chat()["messages"]})
            self.assertEqual(reply["headers"]["Deltafin-Left-Out"], "messages[0].content[0]")

    def test_a_large_damaged_image_of_a_tools_is_a_note_too(self):
        image = damaged_image(3000, 3000)
        body = {
            "messages": [{"role": "tool", "name": "f", "content": [image]}, *chat()["messages"]]
        }
        self.assertEqual(
            self.post(CHAT, body)["headers"]["Deltafin-Left-Out"], "messages[0].content[0]"
        )
        done = deltafin("run", "--model", "mini", "--request", self.write("r", body))
        self.assertIn(b"Paris", done.stdout)
        self.assertIn(b"messages[0].content[0]", done.stderr)

    def test_damage_that_there_was_no_room_to_look_for_fails_only_one_try(self):
        small = Server(
            "--model", make_seeing_mini(self.folder), "--max-request-bytes", "1M", "--ram", "600M"
        )
        self.addCleanup(small.close)
        image = damaged_image(2800, 250)
        result = {"role": "tool", "name": "f", "content": [image]}
        body = {
            "messages": [result],
            "reasoning_effort": "none",
            "max_tokens": 1,
            "x": [0] * 12_000,
        }
        self.assertEqual([small.call(CHAT, body)[0] for _ in range(2)], [400, 200])

    def test_swapped_results_of_split_calls_reach_the_right_call(self):
        body = [case["body"] for case in CASES if case["kind"] == "calls-split-by-an-item"][1]
        *before, first, second = body["input"]
        reply = self.post(RESPONSES, {**body, "input": [*before, second, first]})
        self.assertRegex(text_of(reply), "Paris: sunny.*Rome: rainy")

    def test_a_hosted_call_becomes_a_short_note(self):
        def tokens(*items):
            body = {"input": [*items, *chat()["messages"]], "max_output_tokens": 1}
            return self.post(RESPONSES, body)["usage"]["input_tokens"]

        drawing = {"type": "image_generation_call", "id": "i", "result": "A" * 100_000}
        self.assertIn(tokens(drawing) - tokens(), range(10, 100))

    def test_declarations_that_moonshot_refuses_are_refused(self):
        def declaring(*tools, role="system", **fields):
            return {"messages": [{"role": role, "tools": tools}, *chat()["messages"]], **fields}

        numbered = {"type": "function", "function": {"name": "1st"}}
        for body, path in [
            (declaring(WEATHER_TOOL, role="assistant"), "messages[0].tools"),
            (declaring({"function": {"name": "f"}}), "messages[0].tools[0].type"),
            (declaring(numbered), "messages[0].tools[0].function.name"),
            (declaring(WEATHER_TOOL, tools=[WEATHER_TOOL]), "messages[0].tools[0].function.name"),
            (chat(tools=[{"type": "function", **GET_WEATHER}]), "tools[0].function"),
            ({"messages": [{"role": "tool", "content": "x"}]}, "messages[0].tool_call_id"),
        ]:
            self.assertEqual(self.post(CHAT, body, 400)["error"]["param"], path)


class ContinuingTest(RequestTest):
    def test_a_reply_goes_on_from_any_word_of_its_thinking_or_content(self):
        whole = self.post(CHAT, chat())
        thought, said = thinking_of(whole), text_of(whole)
        cut = thought.index(" ", 10)
        for begun, rest in [
            ({"reasoning_content": thought[:cut]}, (thought[cut:], said)),
            ({"reasoning_content": thought, "content": said[:11]}, ("", said[11:])),
        ]:
            messages = [*chat()["messages"], {"role": "assistant", **begun}]
            reply = self.post(CHAT, {"messages": messages, "continue_final_message": True})
            self.assertEqual((thinking_of(reply), text_of(reply)), rest)

    def test_a_reply_can_be_fetched_in_many_pieces(self):
        asked = chat("Tell me a story about a fox.")["messages"]
        whole = text_of(self.post(MESSAGES, {"messages": asked, "max_tokens": 28}))
        for route, key, as_items in [
            (RESPONSES, "input", lambda reply: reply["output"]),
            (
                MESSAGES,
                "messages",
                lambda reply: [{"role": "assistant", "content": reply["content"]}],
            ),
            (CHAT, "messages", lambda reply: [{**reply["choices"][0]["message"], "partial": True}]),
        ]:
            history, pieces = list(asked), ""
            for _ in range(4):
                reply = self.post(
                    route, {key: history, "reasoning_effort": "none", "max_tokens": 7}
                )
                pieces += text_of(reply)
                history += as_items(reply)
            self.assertEqual(pieces, whole, route)

    def test_a_call_that_was_cut_off_is_not_answered_for_the_tool(self):
        call = {"type": "function_call", "call_id": "a", "name": "f", "status": "incomplete"}
        self.assertIn("`input[1]`", self.refusal(RESPONSES, {"input": [*chat()["messages"], call]}))

    def test_a_prompt_that_begins_no_reply_is_only_for_tokenize(self):
        body = chat(add_generation_prompt=False)
        self.assertIn("`continue_final_message`", self.refusal(CHAT, body))
        self.assertIn("`add_generation_prompt`", self.refusal(MESSAGES, body))
        self.assertLess(len(self.ids(body)), len(self.ids(chat())))


class SchemaTest(RequestTest):
    def test_each_api_names_places_in_its_own_terms(self):
        schema = {"properties": {"a\r\n, é": {"type": "array", "uniqueItems": True}}}
        escaped = ".properties.a%0D%0A%2C%20%C3%A9.uniqueItems"
        for route, place, build in [
            (RESPONSES, "text.format.schema", lambda f: {"input": FRANCE, "text": {"format": f}}),
            (MESSAGES, "output_config.format.schema", lambda f: chat(output_config={"format": f})),
        ]:
            loose = {"type": "json_schema", "schema": schema}
            reply = self.post(route, {**build(loose), "max_tokens": 1})
            self.assertEqual(reply["headers"]["Deltafin-Not-Enforced"], place + escaped)
            self.assertIn(f"`{place}.", self.refusal(route, build({**loose, "strict": True})))
        tools = [
            {"type": "web_search_20250305"},
            {"name": "f", "input_schema": schema, "strict": True},
        ]
        self.assertIn("`tools[1].input_schema.", self.refusal(MESSAGES, chat(tools=tools)))

    def test_a_long_list_of_places_is_cut_short(self):
        schema = {"properties": {str(n): {"not": {}} for n in range(40)}}
        wanted = {"type": "json_schema", "json_schema": {"schema": schema}}
        reply = self.post(CHAT, chat(response_format=wanted, max_tokens=1))
        *places, rest = reply["headers"]["Deltafin-Not-Enforced"].split(", ")
        self.assertEqual(rest, f"{40 - len(places)} more")


class ThinkingTest(RequestTest):
    def test_a_budget_ends_the_thinking_and_an_answer_follows(self):
        wanted = {"type": "json_object"}
        for budget, fields in [(0, {}), (9, {}), (9, {"response_format": wanted})]:
            reply = self.post(CHAT, chat(reasoning_budget=budget, **fields))
            self.assertEqual(
                reply["usage"]["completion_tokens_details"]["reasoning_tokens"], budget
            )
            self.assertIn("Paris", text_of(reply))
        whole, cut = (
            self.post(MESSAGES, chat(thinking={"type": "enabled", "budget_tokens": budget}))
            for budget in (1024, 3)
        )
        self.assertLess(len(cut["content"][0]["thinking"]), len(whole["content"][0]["thinking"]))
        self.assertIn("Paris", text_of(cut))

    def test_flags_are_defaults_for_the_server_and_for_batches(self):
        flags = ("--reasoning-effort", "low", "--reasoning-budget", 4)
        bodies = [chat(), chat(reasoning_effort="high", reasoning_budget=-1)]
        stated = [chat(reasoning_effort="low", reasoning_budget=4), chat(reasoning_effort="high")]
        expected = [thinking_of(self.post(CHAT, body)) for body in stated]
        flagged = Server(*flags)
        self.addCleanup(flagged.close)
        self.assertEqual([thinking_of(flagged.ask(body)) for body in bodies], expected)

        lines = [json.dumps({"custom_id": str(n), "body": body}) for n, body in enumerate(bodies)]
        source = self.write("in", "\n".join(lines).encode())
        output = self.output(
            "batch", "--model", "mini", "--input", source, "--output", "/dev/stdout", *flags
        )
        results = sorted(map(json.loads, output.splitlines()), key=lambda line: line["custom_id"])
        self.assertEqual([thinking_of(line["response"]["body"]) for line in results], expected)

    def test_an_answer_in_the_think_channel_is_the_content(self):
        tokens = self.ids({"prompt": "<|close|>think<|close|>response"})
        think, response = tokens[1], tokens[tokens.index(tokens[0], 1) + 1]
        body = chat(logit_bias={think: -100, response: 12}, logprobs=True, max_tokens=100)
        thought = thinking_of(self.post(CHAT, chat()))
        whole = self.post(CHAT, body)
        self.assertEqual((thinking_of(whole), text_of(whole)[: len(thought)]), ("", thought))
        scores = whole["choices"][0]["logprobs"]["content"]
        self.assertEqual("".join(score["token"] for score in scores), text_of(whole))
        with server.stream(body) as stream:
            deltas = [chunk["choices"][0]["delta"] for chunk in events(stream)]
        self.assertEqual("".join(delta.get("content", "") for delta in deltas), text_of(whole))
