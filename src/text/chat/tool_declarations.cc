#include "text/chat/tool_declarations.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "text/json/json_reader.h"

namespace deltafin::text {
namespace {

using Type = JsonValue::Type;

constexpr std::string_view kInputStart = R"({"input": ")";

DeclaredTool BeginDeclaration(const JsonField& tool, std::string type) {
  DeclaredTool declared = {{std::move(type), tool["name"].Name()}, JsonObject()};
  declared.function.Set("name", tool["name"].value());
  if (const JsonField description = tool["description"]; description.present())
    declared.function.Set("description", JsonString(description.String()));
  return declared;
}

// Moonshot's rule for the tools of a system message, which are its own extension.
void RequirePlainName(const JsonField& name) {
  constexpr size_t kLongest = 256;
  constexpr std::string_view kCharacters =
      "0123456789-_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  const std::string& text = name.String();
  if (text.size() > kLongest || text.find_first_not_of(kCharacters) != std::string::npos ||
      kCharacters.find(text[0]) < kCharacters.find('_')) {
    name.Refuse("up to 256 letters, digits, _ and -, beginning with a letter or _");
  }
}

// An empty array counts as nothing, since PHP writes an empty object so.
bool IsFilled(const JsonField& field) {
  return !field.value().text.empty() || !field.value().items.empty();
}

void RequireSoundTools(const JsonField& tools, bool is_in_message, std::set<std::string>& names) {
  for (const JsonField& tool : tools.Items()) {
    const JsonField type = tool["type"];
    const std::string kind = type.present() || is_in_message ? type.String() : "function";
    if (kind != "function" && kind != "custom") type.Refuse("function or custom");
    const JsonField function = tool[kind];
    if (!function.present()) function.Refuse("an object");
    if (!names.insert(function["name"].Name()).second)
      function["name"].Refuse("the name of no other tool");
    if (is_in_message) RequirePlainName(function["name"]);
    if (const JsonField parameters = function["parameters"];
        !parameters.Is(Type::kObject) && IsFilled(parameters)) {
      parameters.Refuse("an object");
    }
    function["strict"].IsTrue();  // Throws unless it is absent or a boolean.
  }
}

void RequireSchema(const JsonField& format) {
  if (format["type"].StringOrEmpty() != "json_schema") return;
  const JsonField wrapper = format["json_schema"];
  // Moonshot's renderer also finds a schema in a second `json_schema`, or takes the whole for one.
  for (const char* key : {"schema", "json_schema", "type", "properties", "enum", "const", "anyOf",
                          "oneOf", "allOf", "$ref"}) {
    if (wrapper[key].present()) return;
  }
  wrapper["schema"].Refuse("an object");
}

}  // namespace

JsonValue DeclaredTool::Wrapped() const {
  JsonValue tool = JsonObject();
  tool.Set("type", JsonString("function")).Set("function", function);
  return tool;
}

DeclaredTool DeclareFunction(const JsonField& tool, std::string_view schema_key) {
  DeclaredTool declared = BeginDeclaration(tool, "function");
  const JsonField schema = tool[schema_key];
  declared.origin.schema_path = schema.path();
  if (schema.present() && !schema.Is(Type::kObject)) schema.Refuse("an object");
  if (schema.present()) declared.function.Set("parameters", schema.value());
  if (tool["strict"].IsTrue()) declared.function.Set("strict", tool["strict"].value());
  for (const char* key : {"input_examples", "output_schema"}) {
    if (tool[key].present()) declared.function.Set(key, tool[key].value());
  }
  return declared;
}

DeclaredTool DeclareCustomTool(const JsonField& tool, const JsonField& grammar,
                               ChatRequest& request) {
  DeclaredTool declared = BeginDeclaration(tool, "custom");
  declared.origin.schema_path = tool["format"].path();
  JsonValue input = JsonObject();
  input.Set("type", JsonString("string"));
  if (tool["format"]["type"].StringOrEmpty() == "grammar") {
    const std::string& definition = grammar["definition"].String();
    const std::string& syntax = grammar["syntax"].String();
    declared.origin.is_always_held = syntax == "regex";
    if (syntax == "regex") {
      input.Set("pattern", JsonString(fmt::format("^(?:{})$", definition)));
    } else {
      input.Set("description",
                JsonString(fmt::format("Text in this {} grammar:\n{}", syntax, definition)));
      request.unenforced.push_back(tool["format"].path());
    }
  }
  JsonValue parameters = ParseJson(R"({"type": "object", "required": ["input"]})", "");
  parameters.Set("properties", JsonObject().Set("input", std::move(input)));
  declared.function.Set("parameters", std::move(parameters));
  return declared;
}

std::string CustomArguments(std::string_view input) {
  return fmt::format("{}{}\"}}", kInputStart, EscapeJson(input));
}

std::optional<std::string> CustomInput(const std::string& arguments, bool is_finished) {
  constexpr size_t kEscapedPairBytes = 12;
  const bool is_regular = arguments.starts_with(kInputStart);
  if (!is_finished) {
    const size_t tail = arguments.size() - std::min(arguments.size(), kEscapedPairBytes);
    if (!is_regular || arguments.find("\\u", tail) != std::string::npos) return std::nullopt;
  }
  auto members = ReadLooseJsonObject(arguments);
  for (const char* closer : {"\"}", "}"}) {
    if (!members) members = ReadLooseJsonObject(arguments + closer);
  }
  if (!members) return is_finished && !is_regular ? std::optional(arguments) : std::nullopt;
  // A model that is not held to the schema may call its one argument something else.
  const auto input = std::ranges::find(*members, "input", &JsonMemberText::key);
  if (input != members->end()) return input->text;
  if (members->size() > 1) return arguments;
  return members->empty() ? "" : members->front().text;
}

void RequireSoundDeclarations(const JsonField& body) {
  std::set<std::string> names;
  RequireSoundTools(body["tools"], /*is_in_message=*/false, names);
  bool has_calls = false;
  for (const JsonField& message : body["messages"].Items()) {
    const std::string& role = message["role"].String();
    if (role == "assistant") has_calls = !message["tool_calls"].value().items.empty();
    const JsonField tie =
        message["tool"].Or(message["name"]).Or(message["id"]).Or(message["tool_call_id"]);
    if (role == "tool" && !has_calls && !tie.present()) tie.Refuse("the id of a call");

    const JsonField tools = message["tools"];
    if (tools.Items().empty()) continue;
    if (role != "system" && role != "developer") tools.Refuse("in a system message");
    if (IsFilled(message["content"]))
      message["content"].Refuse("empty beside `tools`, which need a system message of their own");
    RequireSoundTools(tools, /*is_in_message=*/true, names);
  }
  RequireSchema(body["response_format"]);
}

}  // namespace deltafin::text
