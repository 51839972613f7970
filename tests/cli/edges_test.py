"""Files as people save and name them, and limits that only the whole program has."""

import json
import os
import select
import sys

from harness import TINY, ProgramTest
from server_harness import Server, chat

MINI = ("--model", "mini")
NAMES = ["a b 'c' \"d\" $e *?", "é中🐟", "{} {0} %s", "new\nline", "x" * 240]
if sys.platform != "darwin":  # Its file systems take only UTF-8.
    NAMES.append(os.fsdecode(b"caf\xe9"))


class Files(ProgramTest):
    def test_a_request_gives_the_same_ids_however_it_is_saved(self):
        text = json.dumps(chat("é\n日本"), indent=1, ensure_ascii=False)
        tokenize = ("tokenize", *MINI, "--request")
        ids = self.output(*tokenize, self.write("plain", text.encode()))
        windows = "\ufeff" + text.replace("\n", "\r\n")
        self.assertEqual(self.output(*tokenize, self.write("r", windows.encode())), ids)
        for saved, cause in [
            (windows.encode("utf-16-le"), "line 1 is 0xFF"),
            (windows.encode("utf-16-be"), "line 1 is 0xFE"),
            (text.encode("utf-16-le"), "line 1 is 0x00"),
            (windows.encode("utf-32-be"), "line 1 is 0x00"),
            (text.encode("cp1252", "replace"), "line 5 is 0xE9"),
        ]:
            self.assert_fails(1, f"{cause}; save it as UTF-8", *tokenize, self.write("r", saved))

    def test_any_name_will_do_for_a_file(self):
        ids = self.output("tokenize", *MINI, "--prompt", "Hi")
        body = {"prompt": "Hi", "max_tokens": 1}
        for name in NAMES:
            with self.subTest(name):
                for flag, contents in [("--prompt-file", b"Hi"), ("--request", body)]:
                    path = self.write(name, contents)
                    self.assertEqual(self.output("tokenize", *MINI, flag, path), ids)
                results = self.folder / f"{name}2"
                source = self.write(name, {"custom_id": "a", "body": body})
                self.output("batch", *MINI, "--input", source, "--output", results)
                self.assertEqual(json.loads(results.read_text())["response"]["status_code"], 200)


class Limits(ProgramTest):
    def test_unfinished_bodies_may_add_up_to_four_whole_ones(self):
        server = Server("--max-request-bytes", 1000, "--idle-timeout", 1000)
        self.addCleanup(server.close)
        head = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000\r\n\r\n"
        connections = [server.connect() for _ in range(5)]
        for connection, size in zip(connections, [999, 999, 999, 999, 5], strict=True):
            self.addCleanup(connection.close)
            connection.sendall(head + b" " * size)
        (refused,), _, _ = select.select(connections, [], [], 240)
        self.assertEqual(refused.recv(12)[9:], b"503")

    def test_the_257th_saved_state_replaces_the_oldest(self):
        def save(token):
            run = ("run", "--model", TINY, "--prompt-ids", token, "--max-new", 1)
            self.output(*run, "--cache-dir", self.folder, prefixes=True)
            return set(self.folder.glob("prefixes/*.state"))

        (oldest,) = save(1)
        os.utime(oldest, (0, 0))
        for number in range(254):
            oldest.with_name(f"{number}.state").touch()
        self.assertEqual(len(full := save(2)), 256)
        self.assertEqual(full - save(3), {oldest})
