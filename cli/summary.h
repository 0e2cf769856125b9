#pragma once

#include <string>
#include <vector>

#include "passes/pipeline/report.h"

namespace quantize::cli {

// "3.4 MB"
std::string HumanBytes(int64_t bytes);

// Lines under one heading, which stands in a column of its own.
void PrintRows(absl::string_view heading, const std::vector<std::string>& rows);
void PrintTensors(absl::string_view heading, const std::vector<TensorReport>& tensors);
void PrintVerification(const Verification& verification);
void PrintLayers(const Report& report, bool verbose);

// These two go to standard error.
void PrintNotes(const std::vector<std::string>& notes);
void PrintDeclined(const std::vector<Remark>& declined);

}  // namespace quantize::cli
