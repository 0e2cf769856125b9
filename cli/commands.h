#pragma once

#include "cli/arguments.h"

namespace quantize::cli {

absl::Status ConvertCommand(const Arguments& arguments);
absl::Status QatCommand(const Arguments& arguments);
absl::Status TransformCommand(const Arguments& arguments);
absl::Status ReportCommand(const Arguments& arguments);
absl::Status VerifyCommand(const Arguments& arguments);
absl::Status RunCommand(const Arguments& arguments);
absl::Status BenchCommand(const Arguments& arguments);
absl::Status DiffCommand(const Arguments& arguments);
absl::Status TransformGraphCommand(const Arguments& arguments);
absl::Status InspectCommand(const Arguments& arguments);

}  // namespace quantize::cli
