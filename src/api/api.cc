#include "api/api.h"

#include "api/request_fields.h"
#include "format/checkpoint/digest.h"
#include "text/chat/history.h"
#include "text/json/json_reader.h"

namespace deltafin::api {
namespace {

// Claude Code's id is JSON that also names the session. Its sessions begin with the same long
// prompt, which each would otherwise compute again.
text::JsonValue WithoutSession(const text::JsonValue& user_id) {
  constexpr size_t kLongestId = 1024;
  if (user_id.text.size() > kLongestId || !text::IsValidJson(user_id.text)) return user_id;
  text::JsonValue id = text::ParseJson(user_id.text, "the id");
  if (id.Find("device_id") == nullptr) return user_id;
  id.Erase("session_id");
  return id;
}

std::string ReadTenant(const text::JsonField& body) {
  text::JsonValue tenant = text::JsonObject();
  for (const char* key : {"cache_salt", "user", "safety_identifier"}) {
    if (body[key].present()) tenant.Set(key, body[key].value());
  }
  if (const text::JsonValue* id = body["metadata"].value().Find("user_id"))
    tenant.Set("user_id", WithoutSession(*id));
  return tenant.keys.empty() ? "" : Sha256(text::SortedJson(tenant));
}

}  // namespace

const Api* FindApi(std::string_view path) {
  for (const Api* api : {&kChatCompletionsApi, &kCompletionsApi, &kResponsesApi, &kMessagesApi}) {
    if (api->path == path) return api;
  }
  return nullptr;
}

ApiRequest MakeApiRequest(const text::JsonField& body, text::ChatRequest chat,
                          std::initializer_list<const char*> foreign_keys) {
  RefuseFields(body,
               {"grammar", "json_schema", "structured_outputs", "guided_json", "guided_regex",
                "guided_choice", "guided_grammar", "regex", "ebnf"},
               "give a JSON schema as the reply's format");
  RefuseFields(body, {"moderation", "prompt_logprobs"}, "remove it");
  for (const char* key : foreign_keys) {
    if (body[key].present()) chat.left_out.emplace_back(key);
  }
  text::MendHistory(chat);
  constexpr size_t kLongestName = 256;  // Every event repeats it.
  const text::JsonField model = body["model"];
  if (model.StringOrEmpty().size() > kLongestName) model.Refuse("at most 256 bytes long");
  return {.chat = std::move(chat),
          .model = model.StringOrEmpty(),
          .streams = body["stream"].IsTrue(),
          .tenant = ReadTenant(body)};
}

}  // namespace deltafin::api
