#pragma once

#include <functional>
#include <string>
#include <vector>

#include "passes/diff.h"
#include "passes/qat/qat.h"
#include "passes/quantize.h"

namespace quantize::cli {

// What the command line said. Each command reads the fields that its flags fill.
struct Arguments {
  std::string in;
  std::string out;
  std::optional<Target> target;
  QuantizeOptions options;
  // Only what `options` has no field for.
  QatOptions qat;
  Preprocessing preprocessing;
  DiffOptions diff;

  std::string config;
  std::string calibration;
  // --validation or --data.
  std::string data;
  std::string labels;
  std::string ranges;
  std::string save_ranges;
  std::vector<std::string> reports;
  std::string against;
  std::string passes;
  std::optional<std::string> transforms;

  bool quiet = false;
  bool verbose = false;
  // By default, if standard output is a terminal.
  std::optional<bool> color;
  bool output_as_text = false;
  bool json = false;
  bool reference = false;
  bool list = false;
  bool graph = false;
  bool profile = false;
  int64_t batch = 1;
  double seconds = 1;
};

using Command = absl::Status (*)(const Arguments&);

struct Invocation {
  // Null if parsing has said all there is to say, as after --help.
  Command command = nullptr;
  int exit_status = 0;
  Arguments arguments;
};

// What `diff` returns once it has shown the differences.
inline absl::Status GraphsDiffer() { return absl::FailedPreconditionError("the graphs differ"); }

inline constexpr int kExitGraphsDiffer = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitVerificationFailed = 3;

Invocation ParseCommandLine(int argc, const char* const* argv);

}  // namespace quantize::cli
