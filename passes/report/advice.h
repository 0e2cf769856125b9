#pragma once

#include <string>
#include <vector>

#include "passes/report/findings.h"

namespace quantize {

struct Advice {
  // Stable, for programs.
  std::string id;
  std::string text;
  // To add to the command line, one argument each; capitals stand for the user's own files.
  std::vector<std::string> arguments;
  // Indices of the steps that it is about.
  std::vector<int> steps;
};

// What to try next, the most promising first.
std::vector<Advice> Advise(const Conversion& conversion, const Findings& findings);

}  // namespace quantize
