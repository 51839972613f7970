#include "api/request_fields.h"

#include "base/fail.h"

namespace deltafin {
namespace {

using Type = JsonValue::Type;

}  // namespace

JsonValue ToFunctionTool(const JsonField& tool, std::string_view schema_key) {
  JsonValue function = {Type::kObject, "", {{Type::kString, tool["name"].String()}}, {"name"}};
  const auto copy = [&](std::string_view from, const char* to) {
    if (!tool[from].present()) return;
    function.keys.emplace_back(to);
    function.items.push_back(tool[from].value());
  };
  copy("description", "description");
  copy(schema_key, "parameters");
  if (tool["strict"].IsTrue()) copy("strict", "strict");
  return {
      Type::kObject, "", {{Type::kString, "function"}, std::move(function)}, {"type", "function"}};
}

void RefuseFields(const JsonField& body, std::initializer_list<std::string_view> keys,
                  std::string_view remedy) {
  for (const std::string_view key : keys) {
    const JsonField field = body[key];
    const bool is_empty = field.Is(Type::kArray) && field.value().items.empty();
    if (!field.present() || is_empty || (field.Is(Type::kBoolean) && !field.Boolean())) continue;
    Fail(ErrorKind::kUnsupported, "`{}` is not supported; {}", key, remedy);
  }
}

}  // namespace deltafin
