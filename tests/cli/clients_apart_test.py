"""No client learns of another's prompts, takes its turn, or fills the server's memory."""

import contextlib
import json

from harness import ProgramTest
from server_harness import NO_END, SLOWLY, Server, chat, events, make_long_mini, wait_until

CHAT = "/v1/chat/completions"
KEYS = ("--api-key", "ann", "--api-key", "bob")
ANN, BOB = ({"x-api-key": key} for key in ("ann", "bob"))


class ApartTest(ProgramTest):
    def serve(self, *flags, **options):
        self.server = Server(*flags, **options)
        self.addCleanup(self.server.close)
        return self.server

    def hold(self, body, headers=None):
        """A stream that stays open until the test ends."""
        response = self.server.stream(body, headers)
        self.addCleanup(response.close)
        return response


class PrefixesTest(ApartTest):
    def is_cached(self, headers, **fields):
        usage = self.server.ask(chat(max_tokens=1, **fields), headers)["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"] > 0

    def test_each_key_salt_and_user_has_its_own(self):
        self.serve(env={"DELTAFIN_API_KEY": "ann\r\nbob\r\n"})
        clients = [(ANN, {}), (BOB, {})] + [
            (ANN, {name: value}) for name in ("cache_salt", "user") for value in ("a", "b")
        ]
        for again in (False, True):
            for headers, fields in clients:
                self.assertEqual(self.is_cached(headers, **fields), again, (headers, fields))

    def test_the_command_line_has_its_own(self):
        server = self.serve()

        def cached_in_run(body):
            flags = ("--cache-dir", server.folder, "--request", self.write("r", body))
            return self.run_json("--model", "mini", *flags, prefixes=True)["stats"]["cached_tokens"]

        self.assertEqual([cached_in_run(chat()) > 0 for _ in range(2)], [False, True])
        self.assertFalse(self.is_cached({}))
        other = {"messages": [{"role": "user", "content": "Hi"}], "reasoning_effort": "none"}
        server.ask(other)
        self.assertEqual(cached_in_run(other), 0)

    def test_sessions_of_one_claude_code_share_theirs(self):
        server = self.serve()

        def cached(device, session):
            user = json.dumps({"device_id": device, "session_id": session})
            body = chat(max_tokens=1, metadata={"user_id": user})
            return server.call("/v1/messages", body)[1]["usage"]["cache_read_input_tokens"] > 0

        self.assertEqual(
            [cached("a", "1"), cached("a", "2"), cached("b", "1")], [False, True, False]
        )

    def test_a_reply_is_not_taken_over_with_another_key(self):
        server = self.serve(*KEYS, *SLOWLY)
        body = chat(logit_bias=NO_END, max_tokens=40)

        def generated():
            return server.call("/status", None, ANN)[1]["tokens"]["generated"]

        with server.stream(body, ANN):
            wait_until(lambda: generated() > 10, "tokens")
        wait_until(lambda: " 499 " in server.log(), "the client leave")
        before = generated()
        server.ask(body, BOB)
        self.assertGreaterEqual(generated() - before, 40)

    def test_the_log_has_the_cached_tokens_of_an_unfinished_request(self):
        server = self.serve(*SLOWLY)
        tokens = server.ask(chat(max_tokens=1))["usage"]["prompt_tokens"]
        with server.stream(chat(logit_bias=NO_END)):
            wait_until(lambda: server.status()["tokens"]["generated"] > 1, "a token")
        wait_until(lambda: " 499 " in server.log(), "the client leave")
        self.assertRegex(server.log(), rf" 499 .*\({tokens} cached\).*unfinished")


class TurnsTest(ApartTest):
    def test_a_request_for_many_answers_lets_others_in(self):
        server = self.serve("--parallel", 4, *SLOWLY)
        many = self.hold(chat(n=64, logit_bias=NO_END))
        next(events(many))
        wait_until(lambda: server.status()["tokens"]["generated"] > 4, "a full pass")
        server.ask(chat(max_tokens=2))
        self.assertLess(server.status()["tokens"]["generated"], 1000)  # None of the 64 has ended.

    def test_one_at_a_time_it_gives_way_between_its_answers(self):
        server = self.serve("--parallel", 1, *SLOWLY)
        self.hold(chat(n=64, logit_bias=NO_END, max_tokens=30))
        server.ask(chat(max_tokens=2))
        self.assertLess(server.status()["tokens"]["generated"], 30 * 32)

    def test_all_answers_come_and_do_not_depend_on_the_lanes(self):
        body = {"prompt": "The capital of", "n": 7, "temperature": 1, "seed": 1, "max_tokens": 6}
        one, several = (
            self.serve("--parallel", count).call("/v1/completions", body)[1]["choices"]
            for count in (1, 3)
        )
        self.assertEqual((len(one), one), (7, several))

    def test_a_full_queue_does_not_shut_another_key_out(self):
        server = self.serve(*KEYS, "--parallel", 2, "--queue", 1, *SLOWLY)
        statuses = [self.hold(chat(logit_bias=NO_END), ANN).status for _ in range(4)]
        self.assertEqual(statuses, [200, 200, 200, 429])
        self.assertEqual(server.ask(chat(max_tokens=2), BOB)["usage"]["completion_tokens"], 2)


class MemoryTest(ApartTest):
    """What the server refuses. bench/server_memory.py measures what it takes."""

    SMALL = ("--max-request-bytes", "1M", "--ram", "300M")

    def test_a_key_cannot_queue_more_than_its_part(self):
        server = self.serve("--model", make_long_mini(self.folder), *KEYS, *self.SMALL, *SLOWLY)
        body = chat("a b " * 30_000, n=64)
        with contextlib.ExitStack() as held:
            statuses = [held.enter_context(server.stream(body, ANN)).status for _ in range(8)]
            self.assertEqual((statuses[:2], statuses[-1]), ([200, 200], 429))
            self.assertEqual(held.enter_context(server.stream(body, BOB)).status, 200)
        wait_until(lambda: server.log().count(" 499 ") > statuses.count(200), "the clients leave")
        wait_until(lambda: self.hold(body, ANN).status == 200, "room again")

    def test_one_large_request_leaves_room_for_another_keys_small_one(self):
        server = self.serve(*KEYS, *self.SMALL, *SLOWLY)
        for size in range(700_000, 0, -5000):
            body = {
                "input": "Hi",
                "logit_bias": NO_END,
                "metadata": {"a": "x" * size},
                "stream": True,
            }
            large = server.open("/v1/responses", body, ANN)
            self.addCleanup(large.close)
            if large.status == 200:
                break
        self.assertLess(size, 700_000)
        server.ask(chat(max_tokens=1, n=32), BOB)

    def test_a_request_that_could_never_fit_is_told_so(self):
        server = self.serve(*self.SMALL)
        for body, remedy in [
            (b'{"padding": [' + b"0," * 490_000 + b"0]}", "fewer values"),
            (chat(n=64, stop=["~" * 100_000]), "--max-request-bytes"),
        ]:
            status, reply = server.call(CHAT, body)
            self.assertEqual(status, 413)
            self.assertIn(remedy, reply["error"]["message"])

    def test_a_large_reading_borrows_memory_and_disturbs_no_reply(self):
        server = self.serve(*self.SMALL, *SLOWLY)
        body = chat(logit_bias=NO_END, max_tokens=60)
        with server.stream(body) as running:
            server.ask(chat(max_tokens=1, padding=[0] * 100_000))
            deltas = [chunk["choices"][0]["delta"] for chunk in events(running)]
        thought = "".join(delta.get("reasoning_content", "") for delta in deltas)
        self.assertEqual(thought, server.ask(body)["choices"][0]["message"]["reasoning_content"])

    def test_replies_end_when_they_fill_their_part(self):
        server = self.serve(*self.SMALL)
        reply = server.ask(
            chat(n=64, logit_bias=NO_END, max_tokens=200, top_logprobs=20, reasoning_effort="none")
        )
        self.assertEqual({choice["finish_reason"] for choice in reply["choices"]}, {"length"})
        scored = sum(len(choice["logprobs"]["content"]) for choice in reply["choices"])
        self.assertIn(scored, range(3000, 64 * 150))
        self.assertIn("--max-request-bytes", server.log())
