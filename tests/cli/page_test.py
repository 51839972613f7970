"""Uses the server's web page in headless Chromium."""

import shutil
import tempfile
from pathlib import Path

from harness import deltafin
from page_harness import RECORD_REQUESTS, BrowserTest, Keys
from server_harness import FRANCE, wait_until

SUM = "What is 47 + 38?"
ESSAY = "Write a paragraph about mixture of experts."
HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script> &amp; <b>bold</b>"
MARKDOWN = {
    "a\nb\n\nc": "<p>a\nb</p><p>c</p>",
    "# A\n---": "<h3>A</h3><hr>",
    "*a **b** c* ~~d~~": "<p><em>a <strong>b</strong> c</em> <del>d</del></p>",
    "***a***": "<p><em><strong>a</strong></em></p>",
    r"a_b_c 2*3*4 \*d\* \(x\)": r"<p>a_b_c 2*3*4 *d* \(x\)</p>",
    "``a ` *b*``": "<p><code>a ` *b*</code></p>",
    "**half `done [a](htt": "<p>**half `done [a](htt</p>",
    "> a\n> > b": "<blockquote><p>a</p><blockquote><p>b</p></blockquote></blockquote>",
    "3. a\n  - b\n\n4. c": '<ol start="3"><li><p>a</p><ul><li><p>b</p></li></ul></li>'
    "<li><p>c</p></li></ol>",
    "a|b\n-|-:\n1|x\\|y": '<div class="table"><table><thead><tr><th>a</th><th class="right">b</th>'
    '</tr></thead><tbody><tr><td>1</td><td class="right">x|y</td></tr></tbody></table></div>',
    "```c\n# <a>\n  *b*": '<figure><figcaption><span>c</span><button class="quiet copy">Copy'
    "</button></figcaption><pre><code># &lt;a&gt;\n  *b*</code></pre></figure>",
    "[*a*](https://a.test/b_(c))": '<p><a href="https://a.test/b_(c)"><em>a</em></a></p>',
    "(http://a.test/b).": '<p>(<a href="http://a.test/b">http://a.test/b</a>).</p>',
    "![a](http://a.test/b.png)": '<p><a href="http://a.test/b.png">a</a></p>',
    "[a](mailto:b@a.test)": '<p><a href="mailto:b@a.test">a</a></p>',
}

FORMULAS = [
    r"$$x^2\,dx$$",
    r"$x^2\,dx$",
    r"$a *b* c$",
    r"$2\,x *y*$",
    r"$ \{a\}_i + \{b\}_ j $",
    r"$a\,b$$c\,d$",
    r"\(a *b* \\ [c](http://d)\)",
    r"\[|a| ~~b~~ \$ <img src=x>\]",
    "$x_1\\,\n- y$",
    "$$a \\\\\n  - b\n# c\n> d\n---\n1. e$$",
]
# Set apart from the text, a formula may also have blank lines.
DISPLAYED = ["$$\na|b\n-|-\n\n  * c \\\\[2pt]\n$$", "\\[\\sum_i\n\n+ *a*\n\\]"]
AROUND_MATHS = {
    "$5 and *not* $10": "<p>$5 and <em>not</em> $10</p>",
    "**$5**-**$10**, *or* 7$": "<p><strong>$5</strong>-<strong>$10</strong>, <em>or</em> 7$</p>",
    r"$5 *for* $a\,b$": r"<p>$5 <em>for</em> $a\,b$</p>",
    "- $5\n- *6*$": "<ul><li><p>$5</p></li><li><p><em>6</em>$</p></li></ul>",
    "**$HOME** and **$PATH**": "<p><strong>$HOME</strong> and <strong>$PATH</strong></p>",
    "($) *a* ($) $$$ *b*": "<p>($) <em>a</em> ($) $$$ <em>b</em></p>",
    "$$ means *it*\n\n*a* $$": "<p>$$ means <em>it</em></p><p><em>a</em> $$</p>",
    "Price: $$\n*Other*: $$": "<p>Price: $$\n<em>Other</em>: $$</p>",
    "So $$\n*a*\n\n- b\n$$ *c*": "<p>So $$\n*a*\n\n- b\n$$ <em>c</em></p>",
    r"\$a *b*\$": "<p>$a <em>b</em>$</p>",
    "`$a` *b* `c$`": "<p><code>$a</code> <em>b</em> <code>c$</code></p>",
    "$a *b* `c$`": "<p>$a <em>b</em> <code>c$</code></p>",
    "~~~\n$$\n~~~\n*a* $$": '<figure><figcaption><span></span><button class="quiet copy">Copy'
    "</button></figcaption><pre><code>$$</code></pre></figure><p><em>a</em> $$</p>",
    "[a](http://b.test/$c$)": '<p><a href="http://b.test/$c$">a</a></p>',
    r"**$a\,*$**": r"<p><strong>$a\,*$</strong></p>",
    "> $$\n> a\\,\n>\n> - b\n> $$": "<blockquote><p>$$\na\\,\n\n- b\n$$</p></blockquote>",
    "1. $$\n   a\n    - b\n+ c\n   $$": '<ol start="1"><li><p>$$\na\n - b\n+ c\n$$</p></li></ol>',
    "$|a|$|$5\n-|-\n$\\|b\\|$|$6": '<div class="table"><table><thead><tr><th>$|a|$</th><th>$5</th>'
    "</tr></thead><tbody><tr><td>$\\|b\\|$</td><td>$6</td></tr></tbody></table></div>",
    "\x000\x00 $a$": "<p>\ufffd0\ufffd $a$</p>",
}


class PageTest(BrowserTest):
    def test_a_chat_folds_its_thinking_and_sends_it_back(self):
        self.script(RECORD_REQUESTS)
        self.assertIn("Paris", self.ask(FRANCE))
        self.assertFalse(self.find(".thought").is_displayed())
        self.find("summary").click()
        self.assertIn("France", self.find(".thought").text)
        self.assertIn("85", self.ask(SUM))
        self.assertIn("85", self.texts("#announcer")[0])
        reply = self.server.ask({"messages": self.script("return sent[0].messages")})
        sent_back = self.script("return sent[1].messages[1]")
        for field in ("content", "reasoning_content"):
            self.assertEqual(sent_back[field], reply["choices"][0]["message"][field])
        self.assertIn("cached", self.find(".statistics").text)
        # A breach of the content policy, a missing file or an exception would be logged.
        self.assertEqual(self.browser.get_log("browser"), [])

    def test_edit_retry_reload_and_new_chat(self):
        self.ask(FRANCE)
        self.find(".edit").click()
        self.find(".editor textarea").clear()
        self.find(".editor textarea").send_keys(SUM, Keys.ENTER)
        self.assertIn("85", self.answer())
        self.script(RECORD_REQUESTS)
        self.find(".retry").click()
        answer = self.answer()
        self.assertEqual(self.script("return sent[0].messages"), [{"role": "user", "content": SUM}])
        self.browser.refresh()
        self.assertEqual(self.texts(".text, .markdown"), [SUM, answer])
        self.find("#new-chat").click()
        self.assertEqual(self.texts("article"), [])
        self.find("#restore").click()
        self.assertEqual(self.texts(".text, .markdown"), [SUM, answer])

    def test_a_stored_chat_that_cannot_be_read_is_dropped(self):
        for content, version in (("a", 2), (7, 1)):
            self.store_chat("q", content, version)
            self.assertEqual(self.texts("article"), [])
        self.assertIn("Paris", self.ask(FRANCE))

    def test_settings_are_kept_and_sent(self):
        self.find("#effort").send_keys("None")
        self.find("#open-settings").click()
        self.find("#system").send_keys("Be brief.")
        self.find("#temperature").send_keys("0.5")
        self.find("#max-tokens").send_keys("2", Keys.ENTER)
        self.browser.refresh()
        self.script(RECORD_REQUESTS)
        self.ask(ESSAY)
        (sent,) = self.script("return sent")
        self.assertEqual(sent["messages"][0], {"role": "system", "content": "Be brief."})
        self.assertEqual((sent["reasoning_effort"], sent["temperature"]), ("none", 0.5))
        self.assertIn("token limit", self.find(".ending").text)

    def test_shift_enter_and_an_input_method_do_not_send(self):
        prompt = self.find("#prompt")
        prompt.send_keys("a", Keys.SHIFT, Keys.ENTER, Keys.NULL, "b")
        event = "new KeyboardEvent('keydown', {key: 'Enter', isComposing: true})"
        self.script(f"arguments[0].dispatchEvent({event})", prompt)
        self.assertEqual((prompt.get_property("value"), self.texts("article")), ("a\nb", []))

    def test_progress_and_stop(self):
        server = self.visit("--expert-cache", 0, "--pace", 0.001)
        self.send(ESSAY)
        self.see(".progress", "Reading the prompt")
        self.see("#activity", "1 running")
        self.see(".thought", "The user")
        self.find("#stop").click()
        wait_until(lambda: server.status()["requests"]["running"] == 0, "the request's end")
        self.browser.refresh()
        self.assertEqual(self.find(".ending").text, "Stopped.")
        self.assertIn("The user", self.texts(".thought")[0])
        self.assertLess(server.status()["tokens"]["generated"], 100)

    def test_a_refusal_is_shown_and_the_chat_goes_on(self):
        self.script("arguments[0].value = 'word '.repeat(5000)", self.find("#prompt"))
        self.ask("?")
        self.assertIn("too long", self.find(".ending.failed").text)
        self.assertIn("Paris", self.ask(FRANCE))

    def test_a_key_is_asked_for_and_kept_for_the_tab(self):
        self.visit("--api-key", "sesame")
        for note, key in (("is kept", "wrong"), ("did not accept", "sesame")):
            self.see("[open] #key-note", note)
            self.find("#key").send_keys(key, Keys.ENTER)
        self.browser.refresh()
        self.assertIn("Paris", self.ask(FRANCE))
        self.assertNotIn("sesame", self.script("return JSON.stringify(localStorage)"))

    def test_the_live_view_follows_the_server_until_it_is_gone(self):
        folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, folder)
        store = ("--model", folder / "store")
        drives = ("--drive", f"{folder}/fast:2", "--drive", f"{folder}/slow:1")
        self.assertEqual(deltafin("setup", "--from", "mini", *store, *drives).returncode, 0)
        server = self.visit(*store, "--spine", "int8")
        self.see("#activity", "Idle")
        self.ask(FRANCE)
        status = server.status()

        def totals_agree():
            now = server.status()
            tokens, uses = self.texts("#token-totals, #hit-totals")
            written = f"{now['tokens']['generated']} tokens written"
            return tokens.startswith(written) and f"of {now['experts']['uses']:,} uses" in uses

        wait_until(totals_agree, "the server's totals")
        wait_until(lambda: self.texts("#speed")[0] not in ("\N{EN DASH}", "0.00"), "a speed")
        paths = self.script("return [...document.querySelectorAll('.name')].map((n) => n.title)")
        self.assertEqual(paths, [drive["path"] for drive in status["drives"]])
        self.assertRegex(" ".join(self.texts(".name")), r"^fast\S* slow\S*$")
        self.assertRegex(self.find("#tiers").text, r"RAM\s+[\d.]+ .B of [\d.]+ .B")
        self.assertEqual(self.texts("#model"), [status["model"]])
        self.assertTrue(self.find("#inexact").is_displayed())
        self.assertFalse(self.find("#banner").is_displayed())
        server.process.terminate()
        self.see("#banner:not([hidden])", "cannot be reached")
        self.ask(SUM)
        self.assertIn("cannot be reached", self.find(".ending.failed").text)

    def test_several_gpus_are_shown_one_by_one(self):
        self.script("""
            const real = window.fetch;
            window.fetch = async (path, options) => {
              const response = await real(path, options);
              if (!path.endsWith("status")) return response;
              const status = await response.json();
              const gpu = (gb) => ({ ...status.memory[0], device: "cuda", budget_bytes: gb * 1e9 });
              return Response.json({ ...status, gpus: [gpu(24), gpu(16)] });
            };""")
        self.see("#tiers", "VRAM 1")
        self.assertRegex(self.find("#tiers").text, r"(?s)^VRAM 0.* of 24.*VRAM 1.* of 16.*\nRAM")

    def test_rates_are_smoothed_and_start_again_with_the_server(self):
        body = """
            const meter = new rates.Rates();
            const add = (s) => meter.add({uptime_s: s, tokens: {generated: Math.floor(s / 2)},
                experts: {uses: 8 * s, hits: 2 * s}, drives: [{bytes: 3e9 * s, busy_s: s / 2}]});
            for (let s = 0; s < 30; s++) add(s);
            const last = meter.history.slice(-2);
            add(1);
            return [last, meter.history];"""
        point = {"tokensPerS": 0.5, "hitShare": 0.25, "drives": [{"bytesPerS": 3e9, "busy": 0.5}]}
        self.assertEqual(self.with_module("rates", body), [[point, point], []])
        sizes = self.with_module("format", "return [0, 999600, 25.8e9].map(format.size)")
        self.assertEqual(sizes, ["0 B", "1.00 MB", "25.8 GB"])

    def test_markdown(self):
        body = """
            const box = document.createElement('div');
            box.append(markdown.renderMarkdown(arguments[0]));
            return box.innerHTML.replace(/ (title|target|rel|dir|type|tabindex)="[^"]*"| class=""/g,
                                         '');"""
        for text, html in (MARKDOWN | AROUND_MATHS).items():
            with self.subTest(text):
                self.assertEqual(self.with_module("markdown", body, text), html)

    def test_maths_stays_whole_also_while_it_streams(self):
        body = """
            const [before, formula, after] = arguments;
            const render = (text) => markdown.renderMarkdown(text);
            const prefixes = [...formula].map((_, end) => formula.slice(0, end + 1).trimEnd());
            const whole = render(before + formula + after);
            return [
                prefixes.filter((part) => !render(before + part).textContent.endsWith(part)),
                whole.textContent,
                [...whole.querySelectorAll('*')].map((node) => node.localName),
            ];"""
        for formula in FORMULAS:
            with self.subTest(formula):
                self.assertEqual(
                    self.with_module("markdown", body, "*So* ", formula, " *holds*"),
                    [[], f"So {formula} holds", ["p", "em", "em"]],
                )
        for formula in FORMULAS + DISPLAYED:
            with self.subTest(formula):
                self.assertEqual(
                    self.with_module("markdown", body, "# So\n", formula, "\n\n*holds*"),
                    [[], f"So{formula}holds", ["h3", "p", "p", "em"]],
                )

    def test_streamed_markdown_ends_as_if_rendered_at_once_and_keeps_its_nodes(self):
        body = """return import('./page/dom.js').then(({patch}) => {
            const [text] = arguments;
            const [streamed, whole] = [0, 1].map(() => document.createElement('div'));
            let first;
            for (let end = 1; end <= text.length; end++) {
                patch(streamed, markdown.renderMarkdown(text.slice(0, end)));
                first ??= streamed.firstChild.firstChild;
            }
            whole.append(markdown.renderMarkdown(text));
            return [streamed.isEqualNode(whole), streamed.contains(first)];
        })"""
        text = "\n\n".join(MARKDOWN).replace("  *b*", "```")
        self.assertEqual(self.with_module("markdown", body, text), [True, True])

    def test_odd_markdown_nests_only_so_deep(self):
        body = """
            const depth = (node) =>
                1 + [...node.children].reduce((most, child) => Math.max(most, depth(child)), 0);
            return depth(markdown.renderMarkdown(arguments[0].map((s) => s.repeat(2e4)).join('')))
        """
        for parts in ([">"], ["- "], ["*a ", "b* "], ["[", "](http://a)"], ["[a]("], ["`", "a`"]):
            with self.subTest(parts):
                self.assertLess(self.with_module("markdown", body, parts), 40)

    def test_hostile_text_stays_text(self):
        links = "[a](javascript:alert(1)) [b](JAVASCRIPT:x) ![c](data:text/html,x) [d](/status)"
        self.store_chat(HOSTILE, f"{HOSTILE} {links}")
        self.assertEqual(self.texts(".text, .thought"), [HOSTILE, HOSTILE])
        self.assertEqual(self.texts(".markdown"), [f"{HOSTILE} {links}"])
        self.assertEqual(self.texts("#turns :is(img, script, b, a)"), [])

    def test_a_reader_who_scrolls_up_is_left_there(self):
        self.store_chat("q", "line\n\n" * 100)
        top = "return document.getElementById('scroller').scrollTop"
        wait_until(lambda: self.script(top) > 0, "the end of the chat")
        self.script("document.getElementById('scroller').scrollTop = 50")
        wait_until(self.find("#latest").is_displayed, "the way back")
        self.script("""
            document.querySelector('.markdown').append('more '.repeat(500));
            return new Promise((done) => requestAnimationFrame(() => setTimeout(done)));""")
        self.assertEqual(self.script(top), 50)
        self.find("#latest").click()
        self.assertGreater(self.script(top), 50)

    def test_a_dark_phone(self):
        light = self.find("body").value_of_css_property("background-color")
        self.emulate(390, 800, "dark")
        self.store_chat(
            "q" * 300, f"```\n{'x' * 300}\n```\n{'a|' * 40}\n{'-|' * 40}\n\n{'y' * 300}"
        )
        self.assertNotEqual(self.find("body").value_of_css_property("background-color"), light)
        for selector in ("html", "#scroller"):
            self.assertLessEqual(self.find(selector).get_property("scrollWidth"), 390)
        self.assertFalse(self.find("#gauges").is_displayed())
        self.find("#monitor-toggle").click()
        self.assertTrue(self.find("#gauges").is_displayed())
