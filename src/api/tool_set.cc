#include "api/tool_set.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace deltafin::api {
namespace {

// Flattens a namespace the way that agents name an MCP server's tools: mcp__server__tool.
std::string JoinName(const std::string& name_space, const std::string& name) {
  if (name_space.empty() || name_space == "functions") return name;  // OpenAI's default namespace.
  return name_space + (name_space.ends_with("__") ? "" : "__") + name;
}

}  // namespace

std::string ToolSet::Define(text::DeclaredTool tool) {
  std::string& name = names_[{tool.origin.name, tool.origin.name_space}];
  if (name.empty()) {
    name = JoinName(tool.origin.name_space, tool.origin.name);
    while (entries_.contains(name)) name += fmt::format("_{}", entries_.size());
  }
  tool.function.Set("name", text::JsonString(name));
  text::JsonValue wrapped = tool.Wrapped();
  const auto [entry, is_new] = entries_.try_emplace(name);
  if (is_new || text::SortedJson(entry->second.tool) != text::SortedJson(wrapped))
    entry->second = {std::move(wrapped)};
  request_.tool_origins[name] = std::move(tool.origin);
  return name;
}

std::string ToolSet::NameOf(const std::string& name_space, const std::string& name) const {
  if (const auto found = names_.find({name, name_space}); found != names_.end())
    return found->second;
  const auto first = names_.lower_bound({name, ""});
  const auto has_name = [&](auto entry) {
    return entry != names_.end() && entry->first.first == name;
  };
  const bool is_only_one = name_space.empty() && has_name(first) && !has_name(std::next(first));
  return is_only_one ? first->second : JoinName(name_space, name);
}

std::vector<std::string> ToolSet::NamesIn(std::string_view name_space) const {
  std::vector<std::string> names;
  for (const auto& [own, name] : names_) {
    if (own.second == name_space) names.push_back(name);
  }
  return names;
}

void ToolSet::Offer(const std::string& name) {
  const auto found = entries_.find(name);
  if (found == entries_.end() || found->second.status == Status::kOffered) return;
  found->second.status = Status::kOffered;
  unshown_.push_back(name);
}

void ToolSet::Withdraw(const std::string& name) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) return;
  if (std::exchange(found->second.status, Status::kWithdrawn) == Status::kOffered)
    unreported_.push_back(name);
}

void ToolSet::WithdrawAll() {
  for (const auto& [name, entry] : entries_) Withdraw(name);
}

text::JsonValue ToolSet::TakeOffered() {
  text::JsonValue tools = {text::JsonValue::Type::kArray};
  std::set<std::string> taken;
  for (const std::string& name : std::exchange(unshown_, {})) {
    const Entry& entry = entries_.at(name);
    if (entry.status == Status::kOffered && taken.insert(name).second)
      tools.items.push_back(entry.tool);
  }
  return tools;
}

void ToolSet::ShowAtHead() {
  request_.tools.type = text::JsonValue::Type::kArray;
  std::ranges::move(TakeOffered().items, std::back_inserter(request_.tools.items));
}

void ToolSet::ShowHere() {
  std::erase_if(unreported_, [&](const std::string& name) {
    return entries_.at(name).status != Status::kWithdrawn;
  });
  if (!unreported_.empty()) {
    request_.messages.push_back({text::ChatRole::kSystem,
                                 {{fmt::format("[These tools are no longer available: {}]",
                                               fmt::join(unreported_, ", "))}}});
    unreported_.clear();
  }
  if (text::JsonValue tools = TakeOffered(); !tools.items.empty())
    request_.messages.push_back({.role = text::ChatRole::kSystem, .tools = std::move(tools)});
}

void ToolSet::OfferDeferred() {
  for (const auto& [name, entry] : entries_) {
    if (entry.status == Status::kDeferred) Offer(name);
  }
}

void ToolSet::LimitChoice() {
  std::optional<std::set<std::string>>& choice = request_.tool_choice.allowed;
  const auto is_withdrawn = [](const auto& entry) {
    return entry.second.status == Status::kWithdrawn;
  };
  if (std::ranges::none_of(entries_, is_withdrawn)) return;
  std::set<std::string> allowed;
  for (const auto& [name, entry] : entries_) {
    if (entry.status == Status::kOffered && (!choice || choice->contains(name)))
      allowed.insert(name);
  }
  choice = std::move(allowed);
}

const text::ToolOrigin* FindOrigin(const text::ChatRequest& request, std::string_view name) {
  const auto& origins = request.tool_origins;
  if (const auto found = origins.find(name); found != origins.end()) return &found->second;
  // A client's own prompt may know the tool without its namespace.
  const auto has_name = [&](const auto& entry) { return entry.second.name == name; };
  if (std::ranges::count_if(origins, has_name) != 1) return nullptr;
  return &std::ranges::find_if(origins, has_name)->second;
}

}  // namespace deltafin::api
