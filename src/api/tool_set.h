#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "text/chat/tool_declarations.h"

namespace deltafin::api {

// The tools of a request as its history declares, loads and withdraws them. Each gets one plain
// name for the model, and is shown where it became available, so that earlier prompts stay
// prefixes.
class ToolSet {
 public:
  // Fills in the tools of `request`, which must outlive the ToolSet.
  explicit ToolSet(text::ChatRequest& request) : request_(request) {}

  // Returns the model's name for the tool. A new or changed definition is deferred until offered.
  std::string Define(text::DeclaredTool tool);
  // The model's name for a tool that a call or a choice names. The namespace may be left out if
  // that leaves no doubt. The tool need not be declared any more.
  std::string NameOf(const std::string& name_space, const std::string& name) const;
  std::vector<std::string> NamesIn(std::string_view name_space) const;

  // Make a tool available to the model, or unavailable. A name that is not defined is ignored.
  void Offer(const std::string& name);
  void Withdraw(const std::string& name);
  void WithdrawAll();

  // Declares the tools that are offered but not yet shown, ahead of all messages.
  void ShowAtHead();
  // Appends system messages that name the newly withdrawn tools and declare the newly offered.
  void ShowHere();
  // Offers every tool that is still deferred, for when the model has no way to search for them.
  void OfferDeferred();
  // Excludes withdrawn tools from the request's `tool_choice`, which must have been read.
  void LimitChoice();

 private:
  enum class Status { kDeferred, kOffered, kWithdrawn };
  struct Entry {
    text::JsonValue tool;
    Status status = Status::kDeferred;
  };

  text::JsonValue TakeOffered();

  text::ChatRequest& request_;
  std::map<std::pair<std::string, std::string>, std::string> names_;  // By own name and namespace.
  std::map<std::string, Entry> entries_;                              // By the model's name.
  std::vector<std::string> unshown_, unreported_;  // Newly offered, and withdrawn.
};

// The tool that the model means by that name. Null if the request records no origin for it.
const text::ToolOrigin* FindOrigin(const text::ChatRequest& request, std::string_view name);

}  // namespace deltafin::api
