#pragma once

// K3 knows one kind of tool, a function with a schema. The APIs' other kinds are declared as such.

#include <optional>
#include <string>
#include <string_view>

#include "text/chat/chat_request.h"

namespace deltafin::text {

struct DeclaredTool {
  ToolOrigin origin;
  JsonValue function;  // An object with `name`, `description` and `parameters`.

  // Returns the declaration in the form that K3 was trained on.
  JsonValue Wrapped() const;
};

// Declares a tool that has its name, description and schema side by side.
DeclaredTool DeclareFunction(const JsonField& tool, std::string_view schema_key);

// A tool that takes free text becomes a function with one string. `grammar` has a `syntax` and a
// `definition`, or nothing. A regular expression is enforced; any other is only shown to the model,
// and joins the request's `unenforced`.
DeclaredTool DeclareCustomTool(const JsonField& tool, const JsonField& grammar,
                               ChatRequest& request);
// Wraps a custom tool's free text as its function's JSON arguments.
std::string CustomArguments(std::string_view input);
// Unwraps the text in a custom tool's arguments. While they are unfinished, it returns the part
// that is certain, or nothing if that cannot be told yet.
std::optional<std::string> CustomInput(const std::string& arguments, bool is_finished);

// Throws kInvalidInput, naming the field, for what Moonshot's API refuses in a chat completion
// though its renderer takes it: a malformed or repeated tool, tools beside a message's content, a
// format without a schema, or a result that nothing ties to a tool.
void RequireSoundDeclarations(const JsonField& body);

}  // namespace deltafin::text
