#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <string_view>

#include "base/error.h"

namespace deltafin {

// Whether `action` throws an Error of that kind whose message holds every one of the `phrases`.
testing::AssertionResult FailsWith(ErrorKind kind, std::initializer_list<std::string_view> phrases,
                                   const std::function<void()>& action);

}  // namespace deltafin
