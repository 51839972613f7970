"""Checks the Metal host's selectors, signatures and constants against Apple's metal-cpp headers.

The host calls Objective-C's runtime itself, so no compiler sees a misspelt selector or a wrong
type. metal-cpp spells out each method's selector and C++ types, and is only read here.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

API = Path(__file__).parents[2] / "src/compute/gpu/metal/api.h"

# metal-cpp's name for a type, and the host's. The host passes no block but a null one.
SPELLINGS = {
    "UInteger": "uint64_t",
    "Integer": "int64_t",
    "GPUAddress": "uint64_t",
    "_Class*": "Object*",
    "_Object*": "Object*",
    "block": "nullptr_t",
}
DEFINITION = re.compile(
    r"^_\w+_INLINE [^(\n]*?(\w+)::\w+\(([^\n]*)\)(?: const)?\s*\{(.*?)^\}", re.MULTILINE | re.DOTALL
)
SENDING = re.compile(r"sendMessage(?:Safe)?<(.+?)>\((.+?), _\w+_PRIVATE_SEL\((\w+)\)(.*)\);")


@dataclass(frozen=True)
class Method:
    receiver: str
    is_of_class: bool
    selector: str
    result: str
    parameters: tuple[str, ...]


def normalize(type_name: str) -> str:
    """Leaves out what does not change a call: namespaces, `const` and spaces."""
    bare = re.sub(r"\b(MTL|NS|std)::|\b(const|class)\b|\s", "", type_name)
    return SPELLINGS.get(bare, bare)


def split_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def parse_parameters(text: str) -> dict[str, str]:
    """Each parameter's type, by its name."""
    text = re.sub(r"\w+ \(\^(\w+)\)\([^)]*\)", r"block \1", text)
    found = (re.fullmatch(r"(.*?)(\w+)", item) for item in split_list(text))
    return {match[2]: normalize(match[1]) for match in found if match}


def evaluate(constant: str) -> int:
    value, _, shift = constant.partition("<<")
    return int(value, 0) << int(shift or 0)


def list_fields(text: str, struct: str) -> list[tuple[str, str]]:
    body = re.search(rf"^struct {struct}\s*\{{(.*?)^\}}", text, re.MULTILINE | re.DOTALL)
    fields = re.findall(r"^ +([\w:]+) +(\w+);", body[1] if body else "", re.MULTILINE)
    return [(normalize(kind), name) for kind, name in fields]


class Headers:
    def __init__(self, folder: Path) -> None:
        # Metal 4 has other classes of the same names.
        files = [file for file in sorted(folder.rglob("*.hpp")) if "MTL4" not in file.name]
        self.text = "\n".join(file.read_text(encoding="utf-8") for file in files)
        self.bases = dict(re.findall(r"^class (\w+) : public [\w:]+<\w+, (\w+)>", self.text, re.M))
        self.methods = list(self.parse_methods())

    def parse_methods(self) -> Iterator[Method]:
        selectors = dict(re.findall(r'_PRIVATE_DEF_SEL\((\w+),\s*"([^"]+)"', self.text))
        for owner, parameters, body in DEFINITION.findall(self.text):
            types = parse_parameters(parameters)
            for result, receiver, name, arguments in SENDING.findall(body):
                passed = tuple(types.get(argument, "?") for argument in split_list(arguments))
                yield Method(owner, receiver != "this", selectors[name], normalize(result), passed)

    def ancestry(self, name: str) -> list[str]:
        return [name, *self.ancestry(self.bases[name])] if name in self.bases else [name]

    def may_pass(self, ours: str, theirs: str) -> bool:
        return ours == theirs or theirs in [f"{name}*" for name in self.ancestry(ours[:-1])]

    def check_method(self, ours: Method) -> Iterator[str]:
        named = [
            method
            for method in self.methods
            if (method.selector, method.is_of_class) == (ours.selector, ours.is_of_class)
            and method.receiver in self.ancestry(ours.receiver)
        ]
        if not named:
            yield f"{ours.receiver} has no method {ours.selector}"
        elif not any(
            method.result == ours.result
            and len(method.parameters) == len(ours.parameters)
            and all(map(self.may_pass, ours.parameters, method.parameters))
            for method in named
        ):
            yield f"{ours.selector} is {named[0].result}({', '.join(named[0].parameters)})"

    def check_enum(self, name: str, base: str, body: str) -> Iterator[str]:
        theirs = re.search(rf"_(?:ENUM|OPTIONS)\(([\w:]+), {name}\) \{{(.*?)\}}", self.text, re.S)
        if not theirs or normalize(theirs[1]) != base:
            yield f"there is no enum {name} of {base}"
            return
        values = dict(re.findall(r"(\w+) = ([^,]+),", theirs[2]))
        for item in split_list(body):
            constant, value = item.removeprefix("k").split(" = ")
            if constant not in values or evaluate(values[constant]) != evaluate(value):
                yield f"{constant} is {values.get(constant, 'unknown')}"


def parse_messages(api: str) -> list[Method]:
    methods = []
    for result, list_, selector in re.findall(r'Message<(.+?)\((.+)\)> \w+\{"(.+)"\};', api):
        receiver, *parameters = map(normalize, split_list(list_))
        name = re.sub(r"Class<|[>*]", "", receiver)
        is_of_class = receiver.startswith("Class<")
        methods.append(Method(name, is_of_class, selector, normalize(result), tuple(parameters)))
    return methods


def find_faults(api: str, headers: Headers) -> Iterator[str]:
    messages = parse_messages(api)
    enums = re.findall(r"enum class (\w+) : (\w+) \{(.*?)\}", api, re.DOTALL)
    if (len(messages), len(enums)) != (api.count("Message<"), api.count("enum class")):
        yield "a message or an enum is in a form that cannot be checked"
    for message in messages:
        yield from headers.check_method(message)
    for enum in enums:
        yield from headers.check_enum(*enum)
    for instance, name in re.findall(r'kClassName<(\w+)> =\s*"(\w+)"', api):
        if f"_DEF_CLS({name})" not in headers.text or name not in [
            f"NS{instance}",
            f"MTL{instance}",
        ]:
            yield f"{name} is not the class of {instance}"
    for result, name in re.findall(r'extern "C" (\S+) (\w+)\(\);', api):
        declared = re.findall(rf'extern "C" (\S+) +{name}\(\);', headers.text)
        if result not in map(normalize, declared):
            yield f"there is no function {result} {name}()"
    if list_fields(api, "Size") != list_fields(headers.text, "Size"):
        yield "Size has other fields"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("headers", type=Path, help="the folder of metal-cpp")
    api = API.read_text(encoding="utf-8")
    if faults := list(find_faults(api, Headers(parser.parse_args().headers))):
        sys.exit("\n".join(f"{API.name}: by metal-cpp, {fault}" for fault in faults))
    print(f"All {len(parse_messages(api))} messages to Metal agree with metal-cpp.")


if __name__ == "__main__":
    main()
