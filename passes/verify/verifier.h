#pragma once

#include <future>
#include <memory>
#include <string>
#include <vector>

#include "passes/samples/batches.h"
#include "passes/samples/range.h"
#include "passes/verify/probes.h"
#include "passes/verify/verification.h"

namespace quantize {

struct VerificationData {
  // Null if there are none, with the reason in `source`.
  std::shared_ptr<const Dataset> samples;
  std::string source;
  bool is_synthetic = false;
  // The class of each sample, for the first output; may be empty.
  std::vector<int64_t> labels;
};

// Seeded samples, or the reason why there can be none.
VerificationData SyntheticVerificationData(const Graph& graph, const Ranges& input_ranges);

// How many samples verification takes when it has the choice: as many as make a fair sample in little time.
int64_t VerificationSampleCount(const Graph& graph);

// Holds what a float graph computes on some samples, and judges other graphs by it.
class Verifier {
 public:
  // The first samples run on the reference executor, which shares no code with the kernels. As that is slow, it goes
  // on in the background until Check() needs it; `reference` must outlive the verifier.
  Verifier(const Graph& reference, VerificationData data, const RunSettings& settings);
  Verifier(const Verifier&) = delete;
  Verifier& operator=(const Verifier&) = delete;

  // Runs `candidate` on the engine; its inputs must be the reference's. A limit on samples leaves out the labels.
  absl::StatusOr<Verification> Check(const Graph& candidate, std::optional<int64_t> most_samples = {}) const;

  // Valid once Check() has returned.
  const VerificationData& data() const { return data_; }

 private:
  struct Expectation {
    std::string name;
    std::string obstacle;
    bool is_squashed = false;
    std::vector<Tensor> batches;
  };

  absl::Status Prepare(const Graph& reference);
  absl::Status Expect(const Graph& reference);

  VerificationData data_;
  RunSettings settings_;
  std::vector<Expectation> expected_;
  // Last, so that the work ends before what it writes is destroyed.
  std::shared_future<absl::Status> prepared_;
};

}  // namespace quantize
