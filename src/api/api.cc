#include "api/api.h"

#include "api/request_fields.h"
#include "format/digest.h"
#include "text/history.h"
#include "text/json_reader.h"

namespace deltafin {
namespace {

// Claude Code's id is JSON that also names the session. Its sessions begin with the same long
// prompt, which each would otherwise compute again.
JsonValue WithoutSession(const JsonValue& user_id) {
  constexpr size_t kLongestId = 1024;
  if (user_id.text.size() > kLongestId || !IsValidJson(user_id.text)) return user_id;
  JsonValue id = ParseJson(user_id.text, "the id");
  if (id.Find("device_id") == nullptr) return user_id;
  id.Erase("session_id");
  return id;
}

std::string ReadTenant(const JsonField& body) {
  JsonValue tenant = JsonObject();
  for (const char* key : {"cache_salt", "user", "safety_identifier"}) {
    if (body[key].present()) tenant.Set(key, body[key].value());
  }
  if (const JsonValue* id = body["metadata"].value().Find("user_id"))
    tenant.Set("user_id", WithoutSession(*id));
  return tenant.keys.empty() ? "" : Sha256(SortedJson(tenant));
}

}  // namespace

const Api* FindApi(std::string_view path) {
  for (const Api* api : {&kChatCompletionsApi, &kCompletionsApi, &kResponsesApi, &kMessagesApi}) {
    if (api->path == path) return api;
  }
  return nullptr;
}

ApiRequest MakeApiRequest(const JsonField& body, ChatRequest chat,
                          std::initializer_list<const char*> foreign_keys) {
  RefuseFields(body,
               {"grammar", "json_schema", "structured_outputs", "guided_json", "guided_regex",
                "guided_choice", "guided_grammar", "regex", "ebnf"},
               "give a JSON schema as the reply's format");
  RefuseFields(body, {"moderation", "prompt_logprobs"}, "remove it");
  for (const char* key : foreign_keys) {
    if (body[key].present()) chat.left_out.emplace_back(key);
  }
  MendHistory(chat);
  constexpr size_t kLongestName = 256;  // Every event repeats it.
  const JsonField model = body["model"];
  if (model.StringOrEmpty().size() > kLongestName) model.Refuse("at most 256 bytes long");
  return {.chat = std::move(chat),
          .model = model.present() ? model.String() : std::string(kModelName),
          .streams = body["stream"].IsTrue(),
          .tenant = ReadTenant(body)};
}

}  // namespace deltafin
