#include "api/api.h"

#include <gmock/gmock.h>

#include "api/answer.h"
#include "api/client.h"
#include "engine/requests.h"
#include "text/tokenizers.h"

namespace deltafin::api {
namespace {

TEST(Api, EachRepeatsTheModelsNameAndRefusesAGrammar) {
  for (const Api* api : {&kChatCompletionsApi, &kCompletionsApi, &kResponsesApi, &kMessagesApi}) {
    EXPECT_EQ(FindApi(api->path), api);
    EXPECT_EQ(At(Generate(*api, R"("model": "mine")", "a$").whole, "model"), "mine");
    EXPECT_EQ(Refusal(*api, R"("grammar": "x")"), "400 grammar unsupported_parameter");
    EXPECT_EQ(Refusal(*api, R"("grammar": false, "guided_choice": [])"), "accepted");
  }
}

TEST(Api, TenantsDifferByUserAndSaltButNotBySession) {
  const auto tenant = [](const char* fields) { return Parse(kMessagesApi, fields).tenant; };
  EXPECT_EQ(tenant(""), "");
  EXPECT_NE(tenant(R"("user": "a")"), tenant(R"("user": "b")"));
  EXPECT_NE(tenant(R"("user": "a")"), tenant(R"("cache_salt": "a")"));
  const std::string first = tenant(R"("metadata": {"user_id": "{\"device_id\": 1}"})");
  EXPECT_EQ(first, tenant(R"("metadata": {"user_id": "{\"device_id\": 1, \"session_id\": 2}"})"));
  EXPECT_NE(first, tenant(R"("metadata": {"user_id": "{\"device_id\": 2}"})"));
}

TEST(Api, AFailureInAStreamIsAnEventOfThatApi) {
  const auto event = [](const Api& api) {
    const Answer answer("1", std::make_shared<ApiRequest>(Parse(api)), text::MiniTokenizer(), 1);
    return api.stream(answer)->Fail({500, "broken"});
  };
  using testing::MatchesRegex;
  EXPECT_THAT(event(kChatCompletionsApi), MatchesRegex("data: ..error.:.*broken.*\n\n"));
  EXPECT_THAT(event(kResponsesApi), MatchesRegex("event: response.failed\ndata: .*broken.*\n\n"));
  EXPECT_THAT(event(kMessagesApi), MatchesRegex("event: error\ndata: .*broken.*\n\n"));
}

TEST(ApiError, OnlyBadInputIsTheClientsFault) {
  const auto from = [](const auto& error) {
    return ApiError::From(std::make_exception_ptr(error));
  };
  EXPECT_EQ(from(Error(ErrorKind::kInvalidInput, "")).status, 400);
  EXPECT_EQ(from(Error(ErrorKind::kIo, "")).status, 500);
  EXPECT_EQ(from(std::bad_alloc()).status, 500);
  EXPECT_EQ(from(ApiError(429, "")).status, 429);
  EXPECT_STREQ(from(PromptTooLong(9, 8)).code, "context_length_exceeded");
}

TEST(ApiError, OpenAisBodyNamesTheFieldOfA400) {
  EXPECT_EQ(kResponsesApi.format_error({400, "`n` is bad", "odd"}),
            R"({"error":{"message":"`n` is bad","type":"invalid_request_error","param":"n",)"
            R"("code":"odd"}})");
  EXPECT_EQ(kChatCompletionsApi.format_error({500, "`n` \xFF"}),
            "{\"error\":{\"message\":\"`n` \uFFFD\","
            R"("type":"server_error","param":null,"code":null}})");
}

TEST(ApiError, AnthropicsBodyHasATypeForEachStatus) {
  EXPECT_EQ(kMessagesApi.format_error({401, "no"}),
            R"({"type":"error","error":{"type":"authentication_error","message":"no"}})");
  EXPECT_EQ(At(kMessagesApi.format_error({503, ""}), "error/type"), "overloaded_error");
  EXPECT_EQ(At(kMessagesApi.format_error({500, ""}), "error/type"), "api_error");
}

}  // namespace
}  // namespace deltafin::api
