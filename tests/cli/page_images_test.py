"""Adds images to messages on the server's web page, in headless Chromium."""

import random
import shutil
import struct
import tempfile
import zlib
from pathlib import Path

from harness import TINY
from page_harness import RECORD_REQUESTS, BrowserTest, Keys
from seeing_mini import FIRST, SECOND, data_url, encoded, make_seeing_mini
from server_harness import FRANCE, Server, wait_until

SAMPLES = TINY.parent / "images"
QUESTION = "What is this?"
PASTE = """
    const [name, base64] = arguments;
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([Uint8Array.from(atob(base64), (c) => c.charCodeAt())], name));
    document.activeElement.dispatchEvent(
        new ClipboardEvent('paste', {clipboardData, bubbles: true, cancelable: true}));"""
COUNT_STORED = """
    return new Promise((done) => {
        indexedDB.open('deltafin').onsuccess = ({target: {result: database}}) => {
            const counting = database.transaction('images').objectStore('images').count();
            counting.onsuccess = () => done(counting.result);
            database.close();
        };
    });"""
# The page's image store opens only once `openStore` is called.
HOLD_STORE = """
    const open = indexedDB.open.bind(indexedDB);
    const held = {};
    indexedDB.open = (...args) => {
        window.openStore = () => {
            const request = Object.assign(open(...args), held);
            Object.defineProperty(held, 'result', {get: () => request.result});
        };
        return held;
    };"""


def parts(*paths, text=None):
    images = [{"type": "image_url", "image_url": {"url": data_url(path)}} for path in paths]
    return images + ([{"type": "text", "text": text}] if text else [])


class PageImagesTest(BrowserTest):
    @classmethod
    def start_server(cls):
        cls.folder = Path(tempfile.mkdtemp())
        cls.addClassCleanup(shutil.rmtree, cls.folder)
        cls.model = make_seeing_mini(cls.folder)
        return Server("--model", cls.model, "--max-tokens", 8)

    def write(self, name, data):
        (self.folder / name).write_bytes(data)
        return self.folder / name

    def heavy_png(self, megabytes):
        """Few pixels, and a chunk that decoders skip."""
        noise = random.Random(0).randbytes(megabytes * 10**6)
        chunk = struct.pack(">I4s", len(noise), b"paDd") + noise
        chunk += struct.pack(">I", zlib.crc32(chunk[4:]))
        png = FIRST.read_bytes()
        return self.write("heavy.png", png[:-12] + chunk + png[-12:])

    def damaged_png(self):
        png = bytearray(FIRST.read_bytes())
        png[len(png) // 2] ^= 1
        return self.write("damaged.png", png)

    def names(self, selector):
        source = "return [...document.querySelectorAll(arguments[0])].map((n) => n.title)"
        return self.script(source, f"{selector} .picture")

    def see_names(self, selector, *names):
        wait_until(lambda: self.names(selector) == list(names), f"{names} in {selector}")

    def attach(self, *paths):
        before = self.names("#thumbnails")
        self.find("#picker").send_keys("\n".join(map(str, paths)))
        self.see_names("#thumbnails", *before, *(path.name for path in paths))

    def drop(self, path):
        data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            event = {"type": kind, "x": 200, "y": 200, "data": data}
            self.browser.execute_cdp_cmd("Input.dispatchDragEvent", event)

    def last_sent(self):
        return [message["content"] for message in self.script("return sent.at(-1).messages")]

    def see_stored(self, count):
        wait_until(lambda: self.script(COUNT_STORED) == count, f"{count} stored images")

    def assert_answered(self):
        self.answer()
        self.assertIn("prompt of", self.find(".statistics").text)

    def assert_refused(self, path, reason):
        """The message comes back, and goes through once it has lost its image."""
        before = self.texts("article")
        self.attach(path)
        self.send(FRANCE)
        self.see("#problem:not([hidden])", reason)
        self.assertEqual(len(self.texts("article")), len(before))
        self.assertEqual(self.find("#prompt").get_property("value"), FRANCE)
        self.assertEqual(self.names("#thumbnails"), [path.name])
        self.find(".remove").click()
        self.send("")
        self.assert_answered()
        self.assertFalse(self.find("#problem").is_displayed())

    def test_picked_pasted_and_dropped_images_go_unchanged_ahead_of_the_text(self):
        self.script(RECORD_REQUESTS)
        self.attach(SECOND, FIRST)
        self.script(PASTE, "pasted", encoded(SECOND))
        self.see_names("#thumbnails", SECOND.name, FIRST.name, "pasted")
        self.find("li:first-child .remove").click()
        self.drop(FIRST)
        self.see_names("#thumbnails", FIRST.name, "pasted", FIRST.name)
        self.send(QUESTION)
        self.assert_answered()
        self.assertEqual(self.last_sent(), [parts(FIRST, SECOND, FIRST, text=QUESTION)])
        self.assertEqual(self.names("#thumbnails"), [])
        self.assertEqual(self.names(".question"), [FIRST.name, "pasted", FIRST.name])
        self.assertEqual(self.find(".question img").get_property("naturalWidth"), 100)
        self.assertEqual(self.browser.get_log("browser"), [])

    def test_an_image_alone_is_a_message_that_retry_and_edit_keep(self):
        self.script(RECORD_REQUESTS)
        self.attach(FIRST)
        self.find(".remove").click()
        self.assertFalse(self.find("#send").is_enabled())
        self.attach(FIRST)
        self.find("#send").click()
        self.assert_answered()
        self.assertFalse(self.find(".text").is_displayed())
        self.find(".retry").click()
        self.assert_answered()
        self.find(".edit").click()
        self.find(".editor textarea").send_keys(QUESTION, Keys.ENTER)
        self.assert_answered()
        self.assertEqual(
            self.script("return sent.map(({messages}) => messages[0].content)"),
            [parts(FIRST), parts(FIRST), parts(FIRST, text=QUESTION)],
        )

    def test_a_file_is_told_by_its_content_and_its_name_stays_text(self):
        self.script(RECORD_REQUESTS)
        self.drop(self.write("<b>notes.png", b"Not an image."))
        self.see("#problem", "<b>notes.png is not a PNG, JPEG, WebP, GIF or BMP image.")
        self.assertEqual(len(self.browser.window_handles), 1)
        files = {"jpeg": SAMPLES / "rgb.jpg", "webp": SAMPLES / "lossy.webp"}
        files |= {"gif": SAMPLES / "animation.gif", "bmp": SAMPLES / "rgb.bmp"}
        self.attach(*(self.write(f"<b>{kind}.txt", f.read_bytes()) for kind, f in files.items()))
        self.send("")
        self.assert_answered()
        self.assertEqual(
            [part["image_url"]["url"] for part in self.last_sent()[0]],
            [f"data:image/{kind};base64,{encoded(path)}" for kind, path in files.items()],
        )
        self.assertEqual(self.texts("main b"), [])

    def test_a_damaged_image_comes_back_by_name(self):
        self.attach(SECOND)
        self.ask(QUESTION)
        self.assert_refused(self.damaged_png(), "image 2 (damaged.png)")
        self.assert_refused(self.write("cut.png", FIRST.read_bytes()[:12]), "image 2 (cut.png)")

    def test_a_model_without_a_tower_and_a_request_too_large(self):
        self.visit("--max-tokens", 8)
        self.assert_refused(FIRST, "no vision tower")
        self.assert_refused(self.heavy_png(20), "--max-request-bytes")

    def test_a_damaged_image_that_was_never_answered_comes_back_with_the_next_question(self):
        self.script("window.online = fetch; window.fetch = () => Promise.reject()")
        self.attach(self.damaged_png())
        self.ask(QUESTION)
        self.see(".ending.failed", "cannot be reached")
        self.script("window.fetch = online")
        self.send(FRANCE)
        self.see("#problem", "damaged.png")
        self.assertEqual(self.find("#prompt").get_property("value"), f"{QUESTION}\n\n{FRANCE}")
        self.assertEqual((self.names("#thumbnails"), self.texts("article")), (["damaged.png"], []))

    def test_a_heavy_image_joins_a_chat_of_text_and_is_stored_as_long_as_the_chat(self):
        heavy = self.heavy_png(7)
        self.store_chat("q", "a")
        self.attach(heavy)
        self.ask(QUESTION)
        self.see_stored(1)
        self.browser.refresh()
        self.see_names(".question", heavy.name)
        self.find("#new-chat").click()
        self.see_stored(0)
        self.find("#restore").click()
        self.see_stored(1)
        self.browser.refresh()
        self.script(RECORD_REQUESTS)
        self.find(".retry").click()
        self.assert_answered()
        self.assertTrue(self.last_sent() == ["q", "a", parts(heavy, text=QUESTION)])

    def test_another_tab_gets_the_images_even_if_they_are_stored_after_the_reply(self):
        first = self.browser.current_window_handle
        self.browser.switch_to.new_window("window")
        second = self.browser.current_window_handle
        self.addCleanup(self.browser.switch_to.window, first)
        self.addCleanup(self.browser.close)
        self.addCleanup(self.browser.switch_to.window, second)
        self.browser.get(self.server.url)
        self.script(HOLD_STORE)
        self.attach(FIRST)
        self.ask(QUESTION)

        self.browser.switch_to.window(first)
        self.see(".stand-in", "No longer stored")
        self.browser.switch_to.window(second)
        self.script("openStore()")
        self.browser.switch_to.window(first)
        wait_until(lambda: self.texts(".question img"), "the picture")

    def test_without_a_store_the_page_warns_and_keeps_the_text(self):
        self.script("indexedDB.open = () => { throw new DOMException('', 'SecurityError'); }")
        self.attach(FIRST)
        self.send(QUESTION)
        self.assert_answered()
        self.see("#banner:not([hidden])", "cannot store")
        self.browser.refresh()
        self.see(".stand-in", "No longer stored")
        self.script(RECORD_REQUESTS)
        self.find(".retry").click()
        self.assert_answered()
        self.assertEqual(self.last_sent(), [QUESTION])

    def test_the_bar_follows_the_tower(self):
        body = """
            const progress = {stage: 'prompt', share: 0, detail: 'image 1, 40%'};
            const view = new turns.ReplyView({content: '', reasoning: '', progress});
            view.update({});
            return [view.progress.node.textContent, view.progress.done.style.width];"""
        self.assertEqual(self.with_module("turns", body), ["Looking at image 140%", "40%"])

    def test_the_model_cannot_show_an_image(self):
        self.store_chat("q", f"![a]({data_url(FIRST)}) ![b](page/icon.svg)")
        self.assertEqual(self.texts("#turns img"), [])

    def test_many_images_fit_a_phone(self):
        self.emulate(390, 800, "dark")
        self.attach(FIRST, SECOND, FIRST, SECOND)
        self.ask(QUESTION)
        self.attach(*[FIRST] * 20)
        for selector in ("html", "#scroller"):
            self.assertLessEqual(self.find(selector).get_property("scrollWidth"), 390)
        self.assertLess(self.find("#composer").size["height"], 400)
