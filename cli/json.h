#pragma once

#include <string>

#include "passes/execute.h"
#include "passes/inspect.h"

namespace quantize::cli {

// What --json prints.
std::string JsonOf(const Inspection& model);
std::string JsonOf(const BenchResult& result);

}  // namespace quantize::cli
