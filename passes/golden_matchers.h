// GoogleTest matchers for golden files. The program that includes this header links GTest::gmock itself.
//
//   EXPECT_THAT(quantize::ModelBytes{result.bytes}, quantize::MatchesGolden("testdata/int8.pb"));
//
// With UPDATE_GOLDENS=1 in the environment they write the files instead.

#pragma once

#include <gmock/gmock.h>

#include <ostream>
#include <string>
#include <utility>

#include "passes/diff.h"

namespace quantize {

// A model's bytes, in a form that a failing test does not print in full.
struct ModelBytes {
  absl::string_view bytes;
};

// The text of PrintGraph() or PrintModel(), with any further lines.
struct Listing {
  std::string text;
};

inline void PrintTo(const ModelBytes& model, std::ostream* out) {
  *out << "a model of " << model.bytes.size() << " bytes";
}
inline void PrintTo(const Listing& listing, std::ostream* out) {
  *out << "a listing of " << listing.text.size() << " bytes";
}
inline void PrintTo(const Graph& graph, std::ostream* out) { *out << "a graph of " << graph.size() << " nodes"; }

class GoldenMatcher {
 public:
  using is_gtest_matcher = void;

  GoldenMatcher(std::filesystem::path golden, GoldenOptions options)
      : golden_(std::move(golden)), options_(std::move(options)) {}

  bool MatchAndExplain(absl::string_view bytes, std::ostream* out) const {
    return Explain(CompareWithGolden(bytes, golden_, options_), out);
  }
  bool MatchAndExplain(const ModelBytes& model, std::ostream* out) const { return MatchAndExplain(model.bytes, out); }
  bool MatchAndExplain(const Graph& graph, std::ostream* out) const {
    return Explain(CompareWithGolden(graph, golden_, options_), out);
  }
  bool MatchAndExplain(const Listing& listing, std::ostream* out) const {
    return Explain(CompareListingWithGolden(listing.text, golden_, options_), out);
  }
  void DescribeTo(std::ostream* out) const { *out << "matches the golden file " << golden_; }
  void DescribeNegationTo(std::ostream* out) const { *out << "differs from the golden file " << golden_; }

 private:
  static bool Explain(const absl::StatusOr<std::string>& mismatch, std::ostream* out) {
    if (mismatch.ok() && mismatch->empty()) return true;
    if (out != nullptr) *out << "which does not:\n" << (mismatch.ok() ? *mismatch : mismatch.status().message());
    return false;
  }

  std::filesystem::path golden_;
  GoldenOptions options_;
};

// Matches a Graph, a Listing, or the bytes of a model in any format that ReadModel() reads.
inline GoldenMatcher MatchesGolden(std::filesystem::path golden, GoldenOptions options = {}) {
  return {std::move(golden), std::move(options)};
}

}  // namespace quantize
