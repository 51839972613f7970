"""Anthropic's own SDK, which here checks every reply against its types."""

import json
import unittest

import anthropic
import jsonschema
from server_harness import CITY, FRANCE, GET_WEATHER, WEATHER, Server, chat

TOOLS = [{**GET_WEATHER, "input_schema": CITY}]
REPORTS = {"Paris": "sunny, 18 degrees", "Tokyo": "rainy, 11 degrees"}
USUAL = {"model": "claude-any", "max_tokens": 400}
THINKING = {"type": "adaptive"}


def connect(server):
    return anthropic.Anthropic(
        base_url=server.url, api_key="key", max_retries=0, _strict_response_validation=True
    )


def gist(message):
    blocks = [
        block.model_dump(exclude={"id"}, exclude_none=True, warnings=False)
        for block in message.content
    ]
    return (
        blocks,
        message.stop_reason,
        message.stop_sequence,
        prompt_tokens(message),
        message.usage.output_tokens,
    )


def prompt_tokens(message):
    return message.usage.input_tokens + message.usage.cache_read_input_tokens


class MessagesTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        server = Server("--api-key", "key")
        cls.addClassCleanup(server.close)
        cls.client = connect(server)
        cls.addClassCleanup(cls.client.close)

    def ask(self, **request):
        """The whole reply, once the streamed one has agreed with it."""
        whole = self.client.messages.create(**{**USUAL, **request})
        with self.client.messages.stream(**{**USUAL, **request}) as stream:
            self.assertEqual(gist(stream.get_final_message()), gist(whole))
        return whole

    def test_several_turns_compute_only_what_is_new_despite_a_billing_line(self):
        messages, total = [], 1
        for turn, (question, answer) in enumerate([(FRANCE, "Paris"), ("What is 47 + 38?", "85")]):
            messages.append({"role": "user", "content": question})
            billing = f"x-anthropic-billing-header: cc_version=2; cch={turn};"
            system = [
                {"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}
                for text in (billing, "You are a helpful assistant.")
            ]
            reply = self.ask(
                messages=messages,
                system=system,
                thinking={"type": "enabled", "budget_tokens": 1024},
            )
            self.assertEqual(
                ([block.type for block in reply.content], reply.stop_reason),
                (["thinking", "text"], "end_turn"),
            )
            self.assertIn(answer, reply.content[1].text)
            self.assertEqual(reply.usage.cache_read_input_tokens, total - 1)
            messages.append({"role": "assistant", "content": reply.content})
            total = prompt_tokens(reply) + reply.usage.output_tokens

    def test_a_round_trip_with_parallel_calls(self):
        request = chat(
            WEATHER,
            tools=[*TOOLS, {"type": "web_search_20250305", "name": "web_search"}],
            thinking=THINKING,
        )
        first = self.ask(**request)
        self.assertEqual(
            ([block.type for block in first.content], first.stop_reason),
            (["thinking", "tool_use", "tool_use"], "tool_use"),
        )
        results = [
            {
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": [{"type": "text", "text": REPORTS[call.input["city"]]}],
            }
            for call in first.content[1:]
        ]
        request["messages"] += [
            {"role": "assistant", "content": first.content},
            {"role": "user", "content": results},
        ]
        second = self.ask(**request)
        self.assertRegex(second.content[1].text, "Paris.*18.*Tokyo.*11")
        self.assertEqual(
            second.usage.cache_read_input_tokens,
            prompt_tokens(first) + first.usage.output_tokens - 1,
        )
        self.assertEqual(
            self.client.messages.count_tokens(model="any", **request).input_tokens,
            prompt_tokens(second),
        )

    def test_a_tool_or_a_format_is_guaranteed(self):
        (call,) = [
            block
            for block in self.ask(
                **chat(tools=TOOLS, tool_choice={"type": "tool", "name": "get_weather"})
            ).content
            if block.type == "tool_use"
        ]
        jsonschema.validate(call.input, CITY)
        schema = {
            "type": "object",
            "properties": {"big": {"type": "boolean"}},
            "required": ["big"],
            "additionalProperties": False,
        }
        (text,) = self.ask(
            **chat(output_config={"format": {"type": "json_schema", "schema": schema}})
        ).content
        jsonschema.validate(json.loads(text.text), schema)

    def test_a_last_message_of_the_assistants_is_continued(self):
        def going_on(content, **fields):
            messages = [*chat()["messages"], {"role": "assistant", "content": content}]
            return self.ask(messages=messages, **fields).content

        for fields in ({}, {"thinking": THINKING}):
            (text,) = going_on("The capital of France is", **fields)
            self.assertEqual(text.text, " Paris.")
        thought, text = self.ask(**chat(thinking=THINKING)).content
        begun, space, rest = thought.thinking.partition(" capital")
        more = going_on([{"type": "thinking", "thinking": begun, "signature": ""}])
        self.assertEqual((more[0].thinking, more[1].text), (space + rest, text.text))

    def test_omitted_thinking_comes_back_through_its_signature(self):
        request = chat("What is 12 + 30?", thinking={**THINKING, "display": "omitted"})
        first = self.ask(**request)
        self.assertEqual(first.content[0].thinking, "")
        request["messages"] += [
            {"role": "assistant", "content": first.content},
            *chat()["messages"],
        ]
        self.assertEqual(
            self.ask(**request).usage.cache_read_input_tokens,
            prompt_tokens(first) + first.usage.output_tokens - 1,
        )

    def test_no_tokens_only_saves_the_prompt(self):
        request = chat("What is the capital of Chad?", thinking=THINKING)
        warmed = self.ask(**request, max_tokens=0)
        self.assertEqual(
            (warmed.content, warmed.stop_reason, warmed.usage.output_tokens), ([], "max_tokens", 0)
        )
        self.assertEqual(self.ask(**request).usage.cache_read_input_tokens, prompt_tokens(warmed))

    def test_thinking_between_tools_waits_for_a_result(self):
        request = chat("What is the weather in Paris?", tools=TOOLS)
        first = self.ask(**request, thinking={"type": "between_tools"})
        thought, call = first.content
        result = {"type": "tool_result", "tool_use_id": call.id, "content": REPORTS["Paris"]}
        request["messages"] += [
            {"role": "assistant", "content": first.content},
            {"role": "user", "content": [result]},
        ]
        second = self.ask(**request, thinking={"type": "between_tools"})
        self.assertEqual((bool(thought.thinking), bool(second.content[0].thinking)), (False, True))
        self.assertGreater(second.usage.cache_read_input_tokens, prompt_tokens(first))

    def test_a_deferred_tool_is_declared_where_it_is_found_so_the_prefix_holds(self):
        search = {"name": "search", "input_schema": {"additionalProperties": False}}
        request = chat("What is the weather in Tokyo?", tools=[search])
        first = self.ask(**request, tool_choice={"type": "tool", "name": "search"})
        found = [{"type": "tool_reference", "tool_name": "get_weather"}]
        result = {"type": "tool_result", "tool_use_id": first.content[0].id, "content": found}
        request["tools"].append({**TOOLS[0], "defer_loading": True})
        request["messages"] += [
            {"role": "assistant", "content": first.content},
            {"role": "user", "content": [result]},
        ]
        second = self.ask(**request, tool_choice={"type": "tool", "name": "get_weather"})
        self.assertEqual(second.content[0].name, "get_weather")
        self.assertGreater(second.usage.cache_read_input_tokens, prompt_tokens(first))

    def test_each_ending_has_its_reason(self):
        stopped = self.ask(**chat(stop_sequences=[" is "]))
        self.assertEqual(
            (stopped.content[0].text, stopped.stop_reason, stopped.stop_sequence),
            ("The capital of France", "stop_sequence", " is "),
        )
        self.assertEqual(self.ask(**chat(max_tokens=2)).stop_reason, "max_tokens")

    def test_errors_are_anthropics_own(self):
        call = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
        unanswered = [*chat()["messages"], {"role": "assistant", "content": [call]}]
        for request, phrase in [
            ({"messages": unanswered}, "`messages` .* has called tools"),
            (chat("a b " * 2000), r"prompt is too long: \d+ tokens > 1024 maximum"),
        ]:
            with self.assertRaisesRegex(anthropic.BadRequestError, phrase) as caught:
                self.client.messages.create(**USUAL, **request)
            self.assertEqual(caught.exception.body["error"]["type"], "invalid_request_error")
        with self.assertRaisesRegex(anthropic.AuthenticationError, "authentication_error"):
            self.client.with_options(api_key="other").messages.create(**USUAL, **chat())

    def test_keep_alives_reach_the_caller_and_change_nothing(self):
        server = Server("--expert-cache", 0, "--pace", 0.001, "--no-prefix-cache")
        self.addCleanup(server.close)
        for fields, kind in [
            ({}, "message_delta"),
            ({"thinking": THINKING}, "content_block_delta"),
        ]:
            request = {**USUAL, **chat(max_tokens=1, **fields)}
            with connect(server) as slow, slow.messages.stream(**request) as stream:
                self.assertGreater([event.type for event in stream].count(kind), 2)
                self.assertEqual(
                    gist(stream.get_final_message()), gist(self.client.messages.create(**request))
                )
