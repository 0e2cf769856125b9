// Runs the fuzz targets without libFuzzer, so that every build checks them.

#include "tests/fuzz/targets/mutate_graph.h"
#include "tests/fuzz/targets/targets.h"
#include "tests/support/status_matchers.h"

namespace quantize {
namespace {

// Seeds that are refused would leave the fuzzer at the door.
TEST(FuzzTargets, AcceptMostOfTheirSeeds) {
  for (const FuzzTarget& target : FuzzTargets()) {
    const std::vector<std::string> seeds = target.seeds();
    const auto is_accepted = [&](const std::string& seed) { return RunFuzzTarget(target, seed).ok(); };
    EXPECT_GT(2 * std::count_if(seeds.begin(), seeds.end(), is_accepted), std::ssize(seeds)) << target.name;
  }
}

// A fixed walk from each seed, so that every build tries some malformed graphs. $QUANTIZE_MUTATIONS lengthens it.
TEST(FuzzTargets, SurviveMutatedGraphs) {
  const char* chosen = std::getenv("QUANTIZE_MUTATIONS");
  const int steps = chosen != nullptr ? std::atoi(chosen) : 2;
  uint32_t tried = 0, refused = 0;
  for (const std::string& seed : GraphSeeds()) {
    std::string bytes;
    for (int step = 0; step < steps; ++step) {
      if (step % 3 == 0) bytes = seed;
      bytes = MutateGraph(bytes, ++tried).value_or(seed);
      const absl::Status status = RunFuzzTarget(*FindFuzzTarget("import"), bytes);
      EXPECT_FALSE(absl::IsInternal(status)) << status;
      refused += status.ok() ? 0 : 1;
    }
  }
  EXPECT_GT(refused, tried / 10);
  EXPECT_LT(refused, tried - tried / 10);
}

}  // namespace
}  // namespace quantize
