#include "api/api_error.h"

#include "engine/requests.h"

namespace deltafin::api {

ApiError ApiError::From(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const ApiError& known) {
    return known;
  } catch (const PromptTooLong& known) {
    return {400, known.what(), "context_length_exceeded"};
  } catch (const Error& known) {
    if (known.kind() == ErrorKind::kUnsupported)
      return {400, known.what(), "unsupported_parameter"};
    return {known.kind() == ErrorKind::kInvalidInput ? 400 : 500, known.what()};
  } catch (const std::exception& other) {
    return {500, other.what()};
  }
}

std::string ApiError::FindParameter() const {
  const std::string_view message = what();
  if (status != 400 || !message.starts_with('`')) return {};
  return std::string(message.substr(1, message.find('`', 1) - 1));
}

}  // namespace deltafin::api
