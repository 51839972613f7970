"""Lists what an SDK's request type can hold, and builds requests that hold one such thing.

A path names a field (`text.verbosity`), a variant by its type or role (`input[function_call]`,
`stop[str]`), or one of a closed set of values (`truncation=auto`). Lists leave no trace in it.
"""

import collections.abc
import dataclasses
import functools
import types
import typing

import typing_extensions

ABSENT = object()
HERE = ...  # In a list of a scene: where the item under test goes.
WRAPPERS = (typing_extensions.Required, typing_extensions.NotRequired, typing.Annotated)
LISTS = (list, collections.abc.Iterable, collections.abc.Sequence)


@dataclasses.dataclass(frozen=True)
class Form:
    """One thing that a field may be."""

    kind: type
    depth: int = 0  # Of the lists around it.
    literal: object = ABSENT
    tag: tuple = ()  # The key and the value that tell this variant from others.

    @property
    def is_object(self):
        return typing_extensions.is_typeddict(self.kind)

    @property
    def label(self):
        if self.tag:
            return self.tag[1]
        return "object" if self.is_object else self.kind.__name__ + "s" * self.depth


@dataclasses.dataclass(frozen=True)
class Step:
    owner: Form
    key: str
    form: Form
    is_required: bool


@dataclasses.dataclass(frozen=True)
class Field:
    path: str
    steps: tuple
    is_group: bool  # An object that says nothing but what its own fields say.


@functools.cache
def hints_of(typed_dict):
    return typing_extensions.get_type_hints(typed_dict, include_extras=True)


def is_required(hint):
    origin = typing.get_origin(hint)
    if origin is typing.Annotated:
        return is_required(typing.get_args(hint)[0])
    return origin is typing_extensions.Required


def variants_of(typed_dict, depth):
    def values(key):
        forms = forms_of(hints_of(typed_dict).get(key, str))
        return [form.literal for form in forms if form.literal is not ABSENT]

    key = "role" if values("type") in ([], ["message"]) else "type"
    tagged = [Form(typed_dict, depth, tag=(key, value)) for value in values(key)]
    return tagged or [Form(typed_dict, depth)]


def forms_of(hint, depth=0):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in WRAPPERS:
        return forms_of(arguments[0], depth)
    if origin in (typing.Union, types.UnionType):
        forms = [form for argument in arguments for form in forms_of(argument, depth)]
        # Beside `str`, literals are only suggestions, such as the names of models.
        is_open = Form(str, depth) in forms
        return [form for form in forms if not is_open or form.literal is ABSENT]
    if origin is typing.Literal:
        return [Form(type(value), depth, value) for value in arguments]
    if origin in LISTS or getattr(origin, "__name__", "") == "SequenceNotStr":
        return forms_of(arguments[0], depth + 1)
    if typing_extensions.is_typeddict(hint):
        return variants_of(hint, depth)
    if origin is dict or hint is object:
        return [Form(dict, depth)]
    # What is left never goes on the wire: None, files, and the classes of replies.
    return [Form(hint, depth)] if hint in (str, int, float, bool) else []


def steps_from(owner):
    """For each field but the tag, a step for each of its forms."""
    for key, hint in hints_of(owner.kind).items():
        if key not in owner.tag[:1]:
            assert forms_of(hint), f"{owner.kind.__name__}.{key} has an unknown type: {hint}"
            yield [Step(owner, key, form, is_required(hint)) for form in forms_of(hint)]


def walk(owner, path="", steps=()):
    for choices in steps_from(owner):
        has_variants = len({step.form.label for step in choices}) > 1
        for step in choices:
            form, name = step.form, f"{path}.{step.key}".removeprefix(".")
            if form.literal is not ABSENT:
                name += f"={form.literal}"
            elif has_variants:
                name += f"[{form.label}]"
            is_named = has_variants and form.tag
            is_group = form.is_object and not is_named and any(steps_from(form))
            yield Field(name, (*steps, step), is_group)
            if form.is_object and all(form.kind is not above.owner.kind for above in steps):
                yield from walk(form, name, (*steps, step))


def list_fields(*request_types):
    """By path, each ahead of what it holds. Types that give the same path count as one."""
    fields = {}
    for request_type in request_types:
        for field in walk(Form(request_type)):
            fields.setdefault(field.path, field)
    return fields


class Builder:
    """`examples` has values by key. `usual` has, by tag, the optional fields that make it whole."""

    def __init__(self, examples, usual):
        self.examples, self.usual = examples, usual

    def example(self, step, is_full=False):
        """Without the lists around it."""
        if step.form.is_object:
            return self.object(step.form, is_full)
        if step.form.literal is not ABSENT:
            return step.form.literal
        given = self.examples.get(step.key)
        return given if type(given) is step.form.kind else self.examples[step.form.kind]

    def object(self, form, is_full=False):
        built = dict([form.tag] if form.tag else [])
        for step, *_ in steps_from(form):
            if step.is_required or is_full:
                built[step.key] = in_lists(self.example(step, is_full), step.form.depth)
        return built | self.usual.get(form.label, {})

    def place(self, scene, steps, value, beside):
        """The scene with the value at the end of the steps, and that place as errors name it."""
        step, *rest = steps
        around, below = scene.get(step.key), ""
        if rest:
            inner = self.object(step.form)
            if isinstance(around, dict) and around.get("type") == inner.get("type"):
                inner |= around
            value, below = self.place(inner, rest, value, beside)
        built = scene | ({} if rest else beside)
        where = step.key
        if step.form.depth:
            items = around if isinstance(around, list) and HERE in around else [HERE]
            index = items.index(HERE)
            new = [] if value is ABSENT else [in_lists(value, step.form.depth - 1)]
            value = [*items[:index], *new, *items[index + 1 :]]
            value = value if value or step.is_required or step.key in scene else ABSENT
            where += f"[{index}]" if step.form.is_object else ""
        built[step.key] = value
        built = {key: each for key, each in built.items() if each is not ABSENT}
        return built, f"{where}.{below}".removesuffix(".")


def in_lists(value, depth):
    return in_lists([value], depth - 1) if depth else value


def without_marks(value):
    if isinstance(value, list):
        return [without_marks(item) for item in value if item is not HERE]
    if isinstance(value, dict):
        return {key: without_marks(item) for key, item in value.items()}
    return value
