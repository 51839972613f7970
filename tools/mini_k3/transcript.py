"""Training documents in K3's chat format."""

import json

from tools.mini_k3.sizes import CLOSE, END_OF_MSG, OPEN, SEP
from tools.mini_k3.tokenizer import Tokenizer
from tools.reference.config import Json


class Transcript:
    """Segments of text or special token ids, each marked as one to learn or one only to read."""

    def __init__(self) -> None:
        self.segments: list[tuple[str | int, bool]] = []
        self.learning = False

    def add(self, *parts: str | int) -> None:
        self.segments += [(part, self.learning) for part in parts]

    def tokens(self, tokenizer: Tokenizer) -> tuple[list[int], list[bool]]:
        """The ids, and for each whether it is to be learned."""
        ids: list[int] = []
        learn: list[bool] = []
        for part, learning in self.segments:
            piece = [part] if isinstance(part, int) else tokenizer.encode(part)
            ids += piece
            learn += [learning] * len(piece)
        return ids, learn

    def open(self, tag: str, **attributes: str) -> None:
        self.add(OPEN, tag)
        for key, value in attributes.items():
            self.add(f" {key}", '="', value.replace("&", "&amp;").replace('"', "&quot;"), '"')
        self.add(SEP)

    def close(self, tag: str) -> None:
        self.add(CLOSE, tag, SEP)

    def message(self, body: str, **attributes: str) -> None:
        self.open("message", **attributes)
        self.add(body, CLOSE, "message", SEP, END_OF_MSG)

    def declare_tools(self, tools_json: str) -> None:
        body = (
            "# Tools\nHere are the available tools, described in JSONSchema.\n\n"
            f"```json\n{tools_json}\n```"
        )
        self.message(body, role="system", type="tool-declare")

    def set_effort(self, effort: str) -> None:
        body = (
            "`thinking_effort` guides on how much to think in your thinking channel (not "
            "including the response channel), supported values include `low`, `medium`, `high`, "
            f"and `max`.\nNow the system is invoked with `thinking_effort={effort}`."
        )
        self.message(body, role="system", type="thinking-effort")

    def set_tool_choice(self, choice: str) -> None:
        rule = {"required": "MUST call tools", "none": "MUST NOT call any tools"}[choice]
        body = (
            f"The system is invoked with `tool_choice={choice}`.\nYou {rule} in the next message."
        )
        self.message(body, role="system", type="tool-choice")

    def require_json(self) -> None:
        body = (
            "The system is invoked with `response_format=json_object`.\nYour response must be raw "
            "JSON data without markdown code blocks (```json) or any additional formatting."
        )
        self.message(body, role="system", type="response-format")

    def assistant(
        self, thought: str | None, text: str, calls: list[tuple[str, Json]], learn: bool
    ) -> None:
        """A whole assistant message. `thought` is None when thinking is off."""
        self.open("message", role="assistant")
        self.open("response" if thought is None else "think")
        self.learning = learn
        if thought is not None:
            self.add(thought)
            self.close("think")
            self.open("response")
        self.add(text)
        self.close("response")
        if calls:
            self._tool_calls(calls)
        self.close("message")
        self.add(END_OF_MSG)
        self.learning = False

    def _tool_calls(self, calls: list[tuple[str, Json]]) -> None:
        self.open("tools")
        for index, (name, arguments) in enumerate(calls, 1):
            self.open("call", tool=name, index=str(index))
            for key, value in arguments.items():
                is_text = isinstance(value, str)
                self.open("argument", key=key, type="string" if is_text else "number")
                self.add(value if is_text else json.dumps(value))
                self.close("argument")
            self.close("call")
        self.close("tools")
