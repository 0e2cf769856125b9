#pragma once

#include <string>
#include <vector>

#include "cli/arguments.h"

namespace CLI {
class App;
}  // namespace CLI

// How a command line is read, whatever its commands and flags are.
namespace quantize::cli {

// --config, --quiet and --verbose. They must be a command's first flags.
void AddCommonFlags(CLI::App& app, Arguments& arguments);

// All the other flags of a command, or for "" of the conversion.
void AddFlagsOf(const std::string& command, CLI::App& app, Arguments& arguments);

// Adds the command `completion`, which describes all that `app` has by the time it runs.
void AddCompletionCommand(CLI::App& app, Invocation& invocation);

// Parses into the arguments that `app` is bound to. After help or an error, sets the exit status and no command.
void Parse(CLI::App& app, std::vector<std::string> words, Invocation& invocation);

}  // namespace quantize::cli
