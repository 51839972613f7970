#include "text/grammar/reply_plan.h"

#include <algorithm>

#include "text/json/json_reader.h"

namespace deltafin::text::grammar {
namespace {

using Type = JsonValue::Type;
using Choice = ToolChoice::Kind;

struct Declaration {
  const JsonValue* parameters;  // Null if the tool takes none.
  std::string path;
  bool strict;
  bool is_held;  // Whether this tool alone is a reason to constrain the reply.
};

using Declarations = std::map<std::string, Declaration>;  // By name; the latest counts.

// A tool that is no named function cannot be called.
void Declare(const ChatRequest& request, const JsonValue& tools, std::string_view path,
             Declarations& declarations) {
  for (size_t i = 0; i < tools.items.size(); ++i) {
    const JsonValue* function = tools.items[i].Find("function");
    const JsonValue* name = function ? function->Find("name") : nullptr;
    if (!name || name->type != Type::kString || name->text.empty()) continue;
    const JsonValue* parameters = function->Find("parameters");
    const JsonValue* strict = function->Find("strict");
    Declaration& declared = declarations[name->text] = {
        .parameters = parameters && parameters->type != Type::kNull ? parameters : nullptr,
        .path = fmt::format("{}[{}].function.parameters", path, i),
        .strict = strict && strict->text == "true"};
    declared.is_held = declared.strict;
    if (const auto origin = request.tool_origins.find(name->text);
        origin != request.tool_origins.end()) {
      declared.path = origin->second.schema_path;
      declared.is_held |= origin->second.is_always_held;
    }
  }
}

Declarations CallableTools(const ChatRequest& request, Declarations declared) {
  const ToolChoice& choice = request.tool_choice;
  if (choice.kind == Choice::kNone) return {};
  const auto refuse_undeclared = [](const std::string& name) {
    Fail(ErrorKind::kInvalidInput,
         "`tool_choice` names the tool `{:.80}`, which is not declared; add it to `tools`", name);
  };
  if (choice.allowed) {
    for (const std::string& name : *choice.allowed) {
      if (!declared.contains(name)) refuse_undeclared(name);
    }
    std::erase_if(declared,
                  [&](const auto& tool) { return !choice.allowed->contains(tool.first); });
  }
  if (choice.kind == Choice::kNamed) {
    if (const auto found = declared.find(choice.name); found != declared.end()) return {*found};
    refuse_undeclared(choice.name);
  }
  if (choice.kind == Choice::kRequired && declared.empty()) {
    Fail(ErrorKind::kInvalidInput,
         "`tool_choice` demands a call, but leaves no tool to call; add one to `tools`");
  }
  return declared;
}

std::shared_ptr<const Schema> CompileParameters(const Declaration& tool, WorkBudget& budget,
                                                std::vector<std::string>& unenforced) {
  static const JsonValue no_parameters = ParseJson(R"({"additionalProperties": false})", "");
  try {
    return CompileSchema(tool.parameters ? *tool.parameters : no_parameters,
                         {tool.path, true, tool.strict ? Rigour::kStrict : Rigour::kLooseTool},
                         budget);
  } catch (const Error&) {
    if (tool.strict) throw;
    unenforced.push_back(tool.path);  // No object fits the tool's schema.
    return AnyObject();
  }
}

}  // namespace

std::optional<ReplyPlan> PlanReply(const ChatRequest& request, size_t most_steps) {
  if (!request.is_chat()) return std::nullopt;
  Declarations declared;
  Declare(request, request.tools, "tools", declared);
  for (size_t i = 0; i < request.messages.size(); ++i) {
    Declare(request, request.messages[i].tools, fmt::format("messages[{}].tools", i), declared);
  }

  const Choice choice = request.tool_choice.kind;
  const ResponseFormat& format = request.response_format;
  ReplyPlan plan{.must_call = choice == Choice::kRequired || choice == Choice::kNamed,
                 .single_call = choice == Choice::kNamed || !request.parallel_tool_calls};
  const bool any_held =
      request.tool_choice.allowed ||
      std::ranges::any_of(declared, [](const auto& tool) { return tool.second.is_held; });
  const bool limits_calls =
      plan.must_call ||
      (request.HasTools() && (choice == Choice::kNone || plan.single_call || any_held));
  if (!limits_calls && format.kind == ResponseFormat::Kind::kText) return std::nullopt;

  const bool has_stop =
      std::ranges::any_of(request.options.stop, [](const auto& stop) { return !stop.empty(); });
  if (has_stop && format.kind != ResponseFormat::Kind::kText) {
    Fail(ErrorKind::kInvalidInput, "`{}` could cut the JSON that `{}` asks for; remove one of them",
         request.options.stop_key, format.path);
  }
  // The budgets are separate, so that a loose schema cannot get the request refused.
  WorkBudget strict_budget(most_steps);
  WorkBudget loose_budget(most_steps);
  const auto note_unenforced = [&](const Schema& schema) {
    plan.unenforced.insert(plan.unenforced.end(), schema.unenforced.begin(),
                           schema.unenforced.end());
  };
  if (format.kind == ResponseFormat::Kind::kJsonObject) plan.content = AnyObject();
  if (format.kind == ResponseFormat::Kind::kJsonSchema) {
    plan.content = CompileSchema(
        format.schema,
        {format.schema_path, false, format.is_strict ? Rigour::kStrict : Rigour::kLooseFormat},
        format.is_strict ? strict_budget : loose_budget);
    note_unenforced(*plan.content);
  }
  for (const auto& [name, tool] : CallableTools(request, std::move(declared))) {
    plan.tools[name] =
        CompileParameters(tool, tool.strict ? strict_budget : loose_budget, plan.unenforced);
    // The paths within a schema that we wrote would mean nothing to the client.
    if (tool.is_held && !tool.strict && !plan.tools[name]->unenforced.empty()) {
      plan.unenforced.push_back(tool.path);
    } else {
      note_unenforced(*plan.tools[name]);
    }
  }
  plan.steps =
      std::min(strict_budget.spent(), most_steps) + std::min(loose_budget.spent(), most_steps);
  return plan;
}

}  // namespace deltafin::text::grammar
