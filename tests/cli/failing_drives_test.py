"""Drives that hang, go and return, and locks that are not given back."""

import fcntl
import os
import shutil
import signal
import subprocess
import time

from harness import PROGRAM, ProgramTest
from hub_harness import MINI, HubTest
from server_harness import Server, chat, events
from store_harness import data_files, digests, flip_bit

# Far longer than anything here takes with a deadline of a second, on a busy machine too.
PATIENCE_S = 60
UNCACHED = ("--expert-cache", 0, "--draft", "off", "--no-prefix-cache")
QUESTION = chat(max_tokens=4)


class Faults:
    """Switches for drive_faults.cc, and programs that run under it."""

    def prepare_faults(self):
        self.root = self.folder.resolve()
        self.a, self.b = self.root / "a", self.root / "b"
        self.switches = self.root / "switches"
        self.switches.mkdir()
        self.env = {
            "LD_PRELOAD": os.environ["DELTAFIN_DRIVE_FAULTS"],
            "ASAN_OPTIONS": "verify_asan_link_order=0",
            "DRIVE_FAULTS": str(self.switches),
            "DELTAFIN_DRIVE_TIMEOUT": "1",
        }

    def afflict(self, fault, folder):
        (self.switches / fault).symlink_to(folder)

    def heal(self):
        for switch in self.switches.iterdir():
            switch.unlink()

    def unplug(self, drive):
        """Its open files are dead from now on."""
        shutil.copytree(drive, self.root / "shelf/away/drive")
        shutil.rmtree(drive)

    def plug_in(self, folder):
        (self.root / "shelf/away/drive").rename(folder)

    def eventually(self, find, what):
        deadline = time.monotonic() + PATIENCE_S
        while not find():
            self.assertLess(time.monotonic(), deadline, f"never saw {what}")
            time.sleep(0.02)

    def launch(self, *args, stdin=subprocess.DEVNULL):
        with (self.root / "log").open("w") as log:
            process = subprocess.Popen(
                [PROGRAM, *map(str, args)],
                stdin=stdin,
                stdout=subprocess.DEVNULL,
                stderr=log,
                env={**os.environ, **self.env},
            )
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def log(self):
        return (self.root / "log").read_text()

    def await_log(self, phrase):
        self.eventually(lambda: phrase in self.log(), phrase)

    def assert_ends(self, process, status):
        self.assertEqual(process.wait(PATIENCE_S), status, self.log())

    def serve(self, *flags):
        server = Server("--model", self.store, *UNCACHED, *flags, env=self.env)
        self.addCleanup(server.close)
        self.addCleanup(self.heal)
        return server

    def answer(self, server, question=QUESTION):
        body = {**question, "logprobs": True, "reasoning_effort": "none", "stream": True}
        parts = []
        deadline = time.monotonic() + PATIENCE_S
        with server.open("/v1/chat/completions", body) as response:
            self.assertEqual(response.status, 200)
            for event in events(response):
                self.assertLess(time.monotonic(), deadline, "no answer")
                self.assertNotIn("error", event)
                parts += (event["choices"][0].get("logprobs") or {}).get("content", [])
        self.assertTrue(parts)
        return parts

    def assert_no_answer(self, server, phrase):
        with server.open("/v1/chat/completions", QUESTION) as response:
            self.assertIn(response.status, (500, 503))
            self.assertRegex(response.read().decode(), phrase)

    def await_health(self, server, health, *states):
        wanted = (503 if health == "unavailable" else 200, {"status": health})

        def is_so():
            drives = server.status()["drives"]
            return server.call("/health") == wanted and states == tuple(d["state"] for d in drives)

        self.eventually(lambda: server.call("/health") == wanted, health)
        self.eventually(is_so, f"{health} with {states}")


class StoreOnTwoDrives(Faults, ProgramTest):
    COPIES = "none"

    def setUp(self):
        super().setUp()
        self.prepare_faults()
        self.store = self.root / "store"
        drives = ("--drive", f"{self.a}:1", "--drive", f"{self.b}:1")
        self.setup = ("setup", "--from", MINI, "--model", self.store, *drives)
        self.output(*self.setup, "--copies", self.COPIES, env=self.env)

    def run_command(self, count=3):
        prompt = ("--prompt-ids", "5,6,7", "--max-new", count)
        return ("run", "--model", self.store, *UNCACHED, *prompt, "--logits-out", self.root / "out")

    def logits(self):
        self.assert_ends(self.launch(*self.run_command()), 0)
        return (self.root / "out").read_bytes()


class WithCopiesTest(StoreOnTwoDrives):
    COPIES = "full"

    def test_a_server_routes_around_a_hung_drive_and_takes_it_back(self):
        server = self.serve()
        expected = self.answer(server)
        self.afflict("hang_reads", self.a)
        self.assertEqual(self.answer(server), expected)
        self.await_health(server, "degraded", "hung", "ok")
        self.assertIn(f"the drive at {self.a} has not answered for 1 s", server.log())
        with server.open("/metrics") as response:
            self.assertIn(f'deltafin_drive_up{{drive="{self.a}"}} 0', response.read().decode())

        self.heal()  # The abandoned reads land now, in the middle of the next answer.
        self.assertEqual(self.answer(server), expected)
        self.await_health(server, "ok", "ok", "ok")
        self.afflict("hang_all", self.b)  # It must stop in good order all the same.
        self.assertEqual(self.answer(server), expected)
        server.process.send_signal(signal.SIGTERM)
        self.assertEqual(server.process.wait(PATIENCE_S), 0)
        self.assertNotIn("stopped without waiting", server.log())

    def test_run_starts_although_a_drive_hangs(self):
        expected = self.logits()
        for fault in ("hang_reads", "hang_all"):
            self.afflict(fault, self.a)
            self.assertEqual(self.logits(), expected)
            self.assertEqual(self.log().count(f"{self.a} has not answered"), 1, self.log())
            self.heal()

    def test_export_and_doctor_get_past_a_hung_drive(self):
        self.afflict("hang_all", self.a)
        exported = self.root / "exported"
        self.assert_ends(self.launch("export", "--model", self.store, "--to", exported), 0)
        self.assertEqual(digests(exported), digests(MINI))
        self.assert_ends(self.launch("doctor", "--model", self.store), 1)
        self.assertIn(f"{self.a} has not answered", self.log())
        self.heal()
        shutil.rmtree(exported)
        self.afflict("hang_reads", self.a)
        self.assert_ends(self.launch("export", "--model", self.store, "--to", exported), 0)
        self.assertEqual(digests(exported), digests(MINI))

    def test_setup_moves_a_store_off_a_hung_drive(self):
        expected = self.logits()
        self.afflict("hang_all", self.a)
        self.assert_ends(self.launch("setup", "--model", self.store, "--drive", f"{self.b}:1"), 0)
        self.assertEqual(self.logits(), expected)
        self.assertNotIn("has not answered", self.log())

    def test_a_drive_that_was_absent_or_hung_at_the_start_is_taken(self):
        self.unplug(self.a)
        server = self.serve()
        self.await_health(server, "degraded", "missing", "ok")
        expected = self.answer(server)
        self.plug_in(self.a)
        self.await_health(server, "ok", "ok", "ok")
        self.afflict("fail_reads", self.b)
        self.assertEqual(self.answer(server), expected)
        self.await_health(server, "degraded", "ok", "failing")
        self.heal()

        self.afflict("hang_all", self.b)
        server = self.serve()
        self.await_health(server, "degraded", "ok", "hung")
        self.heal()
        self.await_health(server, "ok", "ok", "ok")
        self.unplug(self.a)
        self.assertEqual(self.answer(server), expected)


class WithoutCopiesTest(StoreOnTwoDrives):
    def test_a_server_says_what_it_waits_for_and_goes_on_or_stops(self):
        server = self.serve("--stop-timeout", 1)
        expected = self.answer(server)
        self.afflict("hang_reads", self.b)
        with server.stream(QUESTION) as response:
            self.await_health(server, "unavailable", "ok", "hung")
            self.eventually(lambda: server.status()["waiting"], "what it waits for")
            self.assertIn(f"waiting to read {self.b}", server.log())
            self.assert_no_answer(server, "a drive does not answer")
            details = (event.get("progress", {}).get("detail", "") for event in events(response))
            self.assertTrue(any(detail.startswith("waiting to read") for detail in details))
            self.heal()
            self.assertTrue(response.read().endswith(b"data: [DONE]\n\n"))
        self.await_health(server, "ok", "ok", "ok")
        self.assertEqual(self.answer(server), expected)

    def test_sigterm_ends_a_server_whose_drive_hangs(self):
        server = self.serve("--stop-timeout", 1)
        self.afflict("hang_reads", self.b)
        with server.stream(QUESTION) as response:
            self.eventually(lambda: "[hanging]" in server.log(), "a read")
            server.process.send_signal(signal.SIGTERM)
            self.assertIn(b"the server is stopping", response.read())
        self.assertEqual(server.process.wait(PATIENCE_S), 0)

    def test_a_drive_that_returns_is_opened_again_wherever_it_is_mounted(self):
        server = self.serve()
        expected = self.answer(server)
        self.unplug(self.b)
        self.plug_in(self.b)
        self.assertEqual(self.answer(server), expected)

        self.unplug(self.b)
        self.await_health(server, "unavailable", "ok", "missing")  # With no request to show it.
        self.assert_no_answer(server, "missing")
        self.plug_in(self.root / "b 1")
        self.await_health(server, "ok", "ok", "ok")
        self.assertEqual(server.status()["drives"][1]["path"], str(self.root / "b 1"))
        self.assertEqual(self.answer(server), expected)

    def test_a_drive_that_goes_during_the_first_pass_is_opened_again(self):
        expected = self.answer(self.serve())
        server = self.serve()
        self.unplug(self.a)
        self.assert_no_answer(server, "cannot read")
        self.plug_in(self.a)
        self.eventually(lambda: server.call("/health")[0] == 200, "health")
        self.assertEqual(self.answer(server), expected)

    def test_what_returns_in_a_drives_place_is_never_taken_on_trust(self):
        server = self.serve()
        self.answer(server)
        self.unplug(self.b)
        self.output(*self.setup[:4], self.root / "other", "--drive", self.b, env=self.env)
        self.await_health(server, "unavailable", "ok", "missing")

        shutil.rmtree(self.b)
        for path in data_files(self.root / "shelf"):
            path.write_bytes(bytes(path.stat().st_size))
        self.plug_in(self.b)
        self.eventually(lambda: "is back" in server.log(), "the drive")
        self.assert_no_answer(server, "checksum")

    def test_each_command_says_what_it_waits_for_and_ctrl_c_ends_it(self):
        model = ("--model", self.store)
        fresh = ("--from", MINI, "--model", self.root / "new", "--drive", f"{self.b}:1")
        data = data_files(self.b)[0]
        for fault, place, phrase, command in (
            ("hang_reads", data, "read", ("doctor", *model)),
            ("hang_reads", data, "read", ("export", *model, "--to", self.root / "exported")),
            ("hang_writes", self.b, "write", ("setup", *fresh)),
        ):
            with self.subTest(command[0]):
                self.heal()
                self.afflict(fault, place)
                process = self.launch(*command)
                self.await_log(f"waiting to {phrase} {self.b}")
                process.send_signal(signal.SIGINT)
                self.assert_ends(process, 130)
        self.heal()
        self.output("setup", *fresh, env=self.env)
        self.output("doctor", *fresh[2:4])

    def test_ctrl_c_ends_a_reply_whose_drive_hangs(self):
        process = self.launch("chat", "--model", self.store, *UNCACHED, stdin=subprocess.PIPE)
        with process.stdin:
            process.stdin.write(b"/nonsense\n")
            process.stdin.flush()
            self.await_log("nonsense")  # So it has loaded.
            self.afflict("hang_reads", self.b)
            process.stdin.write(b"Hello\n")
            process.stdin.flush()
            self.await_log(f"waiting to read {self.b}")
            process.send_signal(signal.SIGINT)
            self.assert_ends(process, 130)

    def test_the_deadline_must_be_a_time(self):
        for value in ("soon", "0", "nan"):
            env = {"DELTAFIN_DRIVE_TIMEOUT": value}
            self.assert_fails(2, f"DELTAFIN_DRIVE_TIMEOUT is '{value}'", *self.setup, env=env)


class CheckpointTest(Faults, ProgramTest):
    def test_only_the_same_shards_are_opened_again(self):
        self.prepare_faults()
        self.store = shutil.copytree(MINI, self.a)
        server = self.serve()
        expected = self.answer(server)
        self.afflict("fail_reads", self.a)
        self.await_health(server, "unavailable", "failing")
        self.heal()
        self.await_health(server, "ok", "ok")
        self.assertEqual(self.answer(server), expected)

        # Other weights, with the same sizes and modification times.
        self.unplug(self.a)
        for shard in (self.root / "shelf").rglob("*.safetensors"):
            before = shard.stat()
            flip_bit(shard, before.st_size - 1)
            os.utime(shard, ns=(before.st_atime_ns, before.st_mtime_ns))
        self.plug_in(self.a)
        self.assert_no_answer(server, r"config\.json has changed since|safetensors")


class StreamedTest(Faults, HubTest):
    def setUp(self):
        super().setUp()
        self.prepare_faults()

    def test_a_suspended_warm_is_named_and_ctrl_c_ends_the_wait(self):
        self.setup("--stream", *self.drives(a=1))
        self.afflict("hang_writes", self.store / "index")  # It writes there under the lock.
        warm = self.launch(*self.command("warm", "--fetch", 50))
        self.await_log("[hanging]")
        warm.send_signal(signal.SIGSTOP)
        os.waitpid(warm.pid, os.WUNTRACED)
        self.heal()

        run = self.launch(*self.run_command())
        self.await_log(f"waiting for the lock {self.store}/locks/index")
        self.assertRegex(self.log(), f"(process {warm.pid}|another process) holds it")
        run.send_signal(signal.SIGINT)
        self.assert_ends(run, 130)
        self.assertEqual(self.log().count("waiting for the lock"), 1, self.log())

        run = self.launch(*self.run_command())
        self.await_log("waiting for the lock")
        warm.kill()
        self.assert_ends(run, 0)
        self.assertEqual(self.logits(), self.expected)

    def test_a_server_that_waits_for_a_lock_says_so_and_stops(self):
        self.setup("--stream", *self.drives(a=1))
        server = self.serve("--stop-timeout", 1)
        with (self.store / "locks/index").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with server.stream(QUESTION):
                self.await_health(server, "degraded", "ok")
                self.assertEqual(server.status()["waiting"], [f"for the lock {lock.name}"])
                server.process.send_signal(signal.SIGTERM)
                self.assertEqual(server.process.wait(PATIENCE_S), 0)

    def test_experts_are_fetched_past_a_mirror_that_is_down(self):
        questions = [chat(text, max_tokens=2) for text in ("Hi", "What is 47 + 38?")]
        self.setup("--stream", "--copies", "full", *self.drives(a=1, b=1))
        server = self.serve()
        self.unplug(self.a)
        answers = [self.answer(server, questions[0])]
        self.assertFalse(self.a.exists())
        self.plug_in(self.root / "a 1")
        self.await_health(server, "ok", "ok", "ok")
        self.afflict("hang_all", self.root / "a 1")
        answers.append(self.answer(server, questions[1]))
        self.heal()
        (self.root / "a 1").rename(self.a)  # Elsewhere, its copied files pass for a duplicate.
        self.output(*self.command("doctor", "--repair"))
        self.store = MINI
        whole = self.serve()
        self.assertEqual(answers, [self.answer(whole, question) for question in questions])
