#pragma once

#include <functional>
#include <string>
#include <vector>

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

  std::string calibration;
  // --validation or --data.
  std::string data;
  std::string labels;
  std::string ranges;
  std::string save_ranges;
  std::vector<std::string> reports;
  std::string against;
  std::string passes;

  bool verbose = false;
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

inline constexpr int kExitBadInput = 2;
inline constexpr int kExitVerificationFailed = 3;

Invocation ParseCommandLine(int argc, const char* const* argv);

}  // namespace quantize::cli
