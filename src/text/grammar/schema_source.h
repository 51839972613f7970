#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "text/grammar/schema.h"

namespace deltafin::text::grammar {

using JsonList = std::vector<const JsonValue*>;

// One way to satisfy some schemas, with `$ref`, `allOf`, `anyOf`, `enum` and `const` worked out.
struct Conjunction {
  JsonList schemas;                 // The other keywords of all of these must hold.
  std::optional<JsonList> values;   // If given, the value must be among them too.
  bool may_need_more_keys = false;  // A skipped keyword further out may ask for more keys.
};

struct OneOfBranches {
  const JsonValue* list;
  std::vector<std::vector<Conjunction>> ways;  // By branch, each with the keywords beside the list.
};

// Navigates a schema's JSON, resolves its references, and names places in errors. The constructor's
// arguments must outlive it.
class SchemaSource {
 public:
  SchemaSource(const JsonValue& root, const SchemaOptions& options, WorkBudget& budget);

  enum class Alternatives { kKept, kSkipped };  // What becomes of `anyOf` and `oneOf`.

  // The ways to satisfy all of `all`.
  std::vector<Conjunction> Expand(const Conjunction& all,
                                  Alternatives alternatives = Alternatives::kKept);
  // Hands out, once each, the `oneOf` lists that Expand() took for `anyOf`. Checking one expands
  // its properties, which may refer back to it and so must wait for Expand() to return.
  std::optional<OneOfBranches> TakeUncheckedOneOf();

  // Finds a member that Refuse() can name, or null. `object` must be the root or come from here.
  const JsonValue* Find(const JsonValue& object, std::string_view key);
  // Finds a member of that type. One of another type is refused or, in a loose tool, skipped.
  const JsonValue* Find(const JsonValue& object, std::string_view key, JsonValue::Type type);
  const JsonValue& Child(const JsonValue& parent, size_t index);
  // Reads a keyword whose value is a whole number, 0 or more.
  std::optional<size_t> Count(const JsonValue& schema, std::string_view keyword);
  bool Equal(const JsonValue& a, const JsonValue& b);

  const std::string& PathOf(const JsonValue& place) const { return places_.at(&place).path; }
  [[noreturn]] void Refuse(ErrorKind kind, const JsonValue& place, std::string_view fault);
  // Refuses `place` as unsupported if the schema is strict, and else skips it.
  void Lack(const JsonValue& place, std::string_view fault);
  void Skip(const JsonValue& place) { unenforced_.insert(PathOf(place)); }
  // Runs `work`, blaming its errors on `place` unless they name another. Returns false if it failed
  // in a way that the schema's rigour tolerates.
  bool Attempt(const JsonValue& place, const std::function<void()>& work);
  // Whether a keyword of that schema was skipped, which may ask for more keys, at any depth.
  bool IsPartlyRead(const JsonValue& schema) const { return partly_read_.contains(&schema); }
  const std::set<std::string>& unenforced() const { return unenforced_; }

  Rigour rigour() const { return rigour_; }
  WorkBudget& budget() { return budget_; }

 private:
  using Ways = std::vector<Conjunction>;
  struct Place {
    std::string path;
    const JsonValue* resource = nullptr;  // What `#` means there: the nearest schema with an `$id`.
  };

  Ways ExpandSchema(const JsonValue& schema);
  Ways ExpandAlternatives(const JsonValue& list);
  Ways ExpandOneOf(const Ways& beside, const JsonValue& list);
  Ways Combine(const Ways& left, const Ways& right);
  const JsonValue* Follow(const JsonValue& start, std::string_view pointer);
  const JsonValue& Resolve(const JsonValue& reference);
  const JsonValue* FindList(const JsonValue& schema, std::string_view keyword);
  void CheckKeywords(const JsonValue& schema);

  const JsonValue& root_;
  Rigour rigour_;
  std::string_view id_keyword_;
  Alternatives alternatives_ = Alternatives::kKept;
  WorkBudget& budget_;
  std::map<const JsonValue*, Place> places_;
  JsonList expanding_;  // The schemas being expanded, outermost first.
  std::set<const JsonValue*> met_one_ofs_;
  std::vector<OneOfBranches> unchecked_one_ofs_;
  std::set<const JsonValue*> partly_read_;
  std::set<std::string> unenforced_;
  const JsonValue* refused_ = nullptr;  // The place named by the error being thrown.
};

}  // namespace deltafin::text::grammar
