"""Made-up tools: how they are declared, how they are called and what they return."""

import json
from dataclasses import dataclass, field

from tools.mini_k3.phrasing import Phrasing, upper_first
from tools.reference.config import Json

OPERATION_NAMES = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}
SKIES = (
    "sunny, sunny, cloudy, rainy, clear, snowy, foggy, windy, stormy, overcast, partly cloudy, "
    "mostly sunny, light rain, heavy rain, rain, snow, drizzle, clear sky, humid, hazy, showers"
).split(", ")
TEXT: Json = {"type": "string"}


@dataclass
class Call:
    name: str
    arguments: Json
    result: str
    report: str  # the sentence that passes the result on


@dataclass
class Tool:
    name: str
    description: str
    properties: Json = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    keys: dict[str, str] = field(default_factory=dict)  # each parameter's name, by its role
    only_operation: str = ""  # of a calculator that can do just one

    def add(
        self,
        rng: Phrasing,
        role: str,
        names: str,
        schema: Json,
        description: str,
        required: bool = True,
    ) -> None:
        """Adds a parameter, with a name drawn from the template `names`."""
        key = self.keys[role] = rng.fill(rng.expand(names))
        self.properties[key] = schema | ({"description": description} if rng.chance(0.4) else {})
        if required:
            self.required.append(key)


def _add_weather_parameters(rng: Phrasing, tool: Tool, number: Json) -> None:
    names = "{city|city|city|location|location|place|city_name|town|where|q|name|cityName|<id>}"
    tool.add(rng, "place", names, TEXT, rng.say("place_description"))
    if rng.chance(0.3):
        names, units = "{unit|unit|units|format|scale}", TEXT | {"enum": ["celsius", "fahrenheit"]}
        tool.add(rng, "unit", names, units, "Temperature unit", required=rng.chance(0.25))
    if rng.chance(0.25):
        names = "{days|days|num_days|n_days}"
        tool.add(rng, "days", names, number, "Number of days to forecast", required=False)


def _add_calculator_parameters(rng: Phrasing, tool: Tool, number: Json) -> None:
    if rng.chance(0.5):
        names = "{expression|expression|expr|formula|input|query|<id>}"
        about = rng.expand("{The |A math |An arithmetic }expression{| to evaluate|, e.g. 2 + 2}")
        tool.add(rng, "expression", names, TEXT, about)
        return
    pairs = ["a b", "a b", "x y", "left right", "num1 num2", "first second"]
    first, second = rng.choice(pairs).split()
    tool.add(rng, "p", first, number, rng.expand("{First|The first} {number|operand}"))
    tool.add(rng, "q", second, number, rng.expand("{Second|The second} {number|operand}"))
    if rng.chance(0.5):
        choices = TEXT | {"enum": list(OPERATION_NAMES.values())}
        tool.add(rng, "op", "{operation|op|operator}", choices, "The operation to perform")
    else:
        tool.only_operation = rng.choice("++**-/")
        verb = OPERATION_NAMES[tool.only_operation]
        tool.name = verb + rng.expand("{|||_numbers|_two_numbers|Numbers}")
        tool.description = verb.title() + rng.expand("{|s} two {numbers|numbers|integers}{.|}")


def make_tool(rng: Phrasing, kind: str) -> Tool:
    """`kind` is weather, calculator, or other: one that the model should leave alone."""
    tool = Tool(rng.say(f"{kind}_name"), rng.say(f"{kind}_description"))
    number = {"type": rng.choice(["number", "number", "integer"])}
    if kind == "weather":
        _add_weather_parameters(rng, tool, number)
    elif kind == "calculator":
        _add_calculator_parameters(rng, tool, number)
    else:
        for role in range(rng.randrange(3)):
            names = "{query|path|text|id|to|<id>}"
            tool.add(rng, str(role), names, rng.choice([TEXT, number]), rng.word("noun"))
    return tool


def _spec(rng: Phrasing, tool: Tool) -> Json:
    parameters: Json = {"type": "object", "properties": tool.properties}
    if rng.chance(0.8) or tool.keys.get("unit") in tool.required:
        parameters["required"] = tool.required
    function: Json = {"name": tool.name, "description": tool.description, "parameters": parameters}
    if "weather" in tool.name and rng.chance(0.1):
        del function["description"]
    if rng.chance(0.1):
        parameters["additionalProperties"], function["strict"] = False, True
    return {"type": "function", "function": function}


def _shuffled(rng: Phrasing, value: object) -> object:
    if isinstance(value, dict):
        return {key: _shuffled(rng, value[key]) for key in rng.sample(list(value), len(value))}
    return [_shuffled(rng, item) for item in value] if isinstance(value, list) else value


def declaration(rng: Phrasing, tools: list[Tool]) -> str:
    """The JSON that declares the tools to the model."""
    specs = [_spec(rng, tool) for tool in rng.sample(tools, len(tools))]
    if rng.chance(0.85):  # K3's own template sorts the keys and leaves out the spaces
        return json.dumps(specs, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    ordered = _shuffled(rng, specs) if rng.chance(0.5) else specs
    return json.dumps(ordered, separators=rng.choice([(",", ":"), (", ", ": ")]))


def _dump(rng: Phrasing, value: Json) -> str:
    """JSON with random spacing and key order."""
    value = dict(rng.sample(list(value.items()), len(value)))
    if rng.chance(0.08):
        return json.dumps(value, indent=2, ensure_ascii=False)
    return json.dumps(
        value, separators=rng.choice([(",", ":"), (", ", ": ")]), ensure_ascii=rng.chance(0.2)
    )


def calculator_call(rng: Phrasing, tool: Tool, p: float, op: str, q: float, value: float) -> Call:
    if rng.chance(0.2):  # a wrong result teaches the model to report the tool's and not its own
        value = rng.randint(-99, 10 ** rng.randint(1, 6))
    parts = {"expression": f"{p} {op} {q}", "op": OPERATION_NAMES[op], "p": p, "q": q}
    arguments = {tool.keys[part]: given for part, given in parts.items() if part in tool.keys}
    fields: Json = {rng.choice(["result", "result", "value", "answer", "output"]): value}
    fields |= {"expression": f"{p} {op} {q}"} if rng.chance(0.15) else {}
    result = str(value) if rng.chance(0.5) else _dump(rng, fields)
    return Call(tool.name, arguments, result, f"{p} {op} {q} = {value}.")


def observation(rng: Phrasing, city: str) -> tuple[str, str]:
    """What a weather tool returns, and what the model says about it."""
    degrees = rng.choice(
        [rng.randint(-15, 40)] * 4 + [rng.randint(40, 105), rng.randint(-99, 399) / 10]
    )
    sky = rng.choice(SKIES) if rng.chance(0.9) else rng.word("adj").lower()
    shown = upper_first(sky) if sky in SKIES and rng.chance(0.25) else sky
    reading = str(degrees) + rng.expand("{°C|°C|C| C| °C|°F|F| degrees| degrees Celsius|°}")
    report = f"The weather in {city}: {sky}, {degrees} degrees."
    if rng.chance(0.04):
        problem = rng.expand(
            "{city not found|timeout|service unavailable|unknown location|rate limit}"
        )
        result = rng.choice([_dump(rng, {"error": problem}), f"Error: {problem}"])
        return result, f"The tool could not get the weather in {city}."
    if rng.chance(0.3):
        form = rng.expand(
            "{||<c>: |It is |Currently |The weather in <c> is }"
            "{<t>, <s>|<s>, <t>|<t> and <s>|<s> and <t>}"
        )
        return rng.fill(form + rng.expand("{|||.| in <c>}"), c=city, t=reading, s=shown), report
    key = rng.expand(
        "{temperature|temperature|temp|temp_c|temperature_c|tempC|degrees|celsius|temp_f}"
    )
    fields: Json = {key: rng.choice([degrees] * 4 + [reading, str(degrees)])}
    if rng.chance(0.85):
        key = rng.expand("{condition|conditions|sky|weather|summary|description|forecast}")
        fields[key] = shown
    else:
        report = f"It is {degrees} degrees in {city}."
    extras = {rng.expand("{city|location}"): city, "unit": rng.expand("{C|celsius|F}")}
    numbers = {
        "humidity": rng.randrange(100),
        rng.expand("{wind|wind_kph|wind_speed}"): rng.randrange(60),
    }
    fields |= {key: value for key, value in (extras | numbers).items() if rng.chance(0.22)}
    return _dump(rng, fields), report
