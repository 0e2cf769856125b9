#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "rewriter/graph/status.h"

namespace quantize {

inline const absl::Status& StatusOf(const absl::Status& status) { return status; }
template <class T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// The message of a failure, or "OK", to be matched with HasSubstr.
template <class T>
std::string ErrorOf(const T& result) {
  return StatusOf(result).ok() ? "OK" : std::string(StatusOf(result).message());
}

}  // namespace quantize

#define ASSERT_OK(...) ASSERT_EQ(::quantize::ErrorOf(__VA_ARGS__), "OK")
#define EXPECT_OK(...) EXPECT_EQ(::quantize::ErrorOf(__VA_ARGS__), "OK")

#define QUANTIZE_ASSERT_OK_AND_ASSIGN(result, target, ...) \
  auto result = (__VA_ARGS__);                             \
  ASSERT_OK(result);                                       \
  target = *std::move(result)
#define ASSERT_OK_AND_ASSIGN(target, ...) \
  QUANTIZE_ASSERT_OK_AND_ASSIGN(QUANTIZE_CONCAT(result_, __COUNTER__), target, __VA_ARGS__)
