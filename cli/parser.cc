#include "cli/parser.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "cli/config_file.h"
#include "cli/manual.h"
#include "cli/options.h"
#include "rewriter/formats/files.h"
#include "rewriter/graph/suggestions.h"

namespace quantize::cli {
namespace {

constexpr char kConversionSection[] = "convert";

// The conversion, then the other commands.
std::vector<const CLI::App*> AllCommands(const CLI::App& app) {
  const CLI::App& root = app.get_parent() != nullptr ? *app.get_parent() : app;
  std::vector<const CLI::App*> commands = root.get_subcommands({});
  commands.insert(commands.begin(), &root);
  return commands;
}

std::string SectionOf(const CLI::App& app) { return app.get_parent() != nullptr ? app.get_name() : kConversionSection; }

std::vector<std::string> FlagNames(const CLI::App& app) {
  std::vector<std::string> names;
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  return names;
}

// The flag that a key of a config file stands for, with its words joined either way.
const CLI::Option* FlagFor(const CLI::App& app, const std::string& key) {
  const CLI::Option* option = app.get_option_no_throw("--" + absl::StrReplaceAll(key, {{"_", "-"}}));
  if (option == nullptr) option = app.get_option_no_throw("--" + key);
  return option != nullptr && option->get_configurable() ? option : nullptr;
}

// A key must be a flag of its section's command; above the sections, of any command.
absl::Status CheckKey(const CLI::App& app, const ConfigEntry& item) {
  std::vector<std::string> sections;
  std::vector<std::string> keys;
  for (const CLI::App* command : AllCommands(app)) {
    sections.push_back(SectionOf(*command));
    if (!item.section.empty() && item.section != sections.back()) continue;
    if (FlagFor(*command, item.key) != nullptr) return absl::OkStatus();
    for (const std::string& flag : FlagNames(*command)) keys.push_back(flag.substr(2));
  }
  if (keys.empty()) {
    return InvalidArgument("'%s' is in no command's section; %s", item.full_key(),
                           DidYouMean(item.section, sections, "the sections are [convert], [qat], [run] and so on"));
  }
  std::erase(keys, item.key);
  return InvalidArgument("unknown key '%s'; %s", item.full_key(),
                         DidYouMean(item.key, keys, "the keys are the flags that --help lists"));
}

// Fills the flags that are still without a value: from the command's section, and then from above the sections.
absl::Status ApplyConfig(CLI::App& app, const std::string& text) {
  ASSIGN_OR_RETURN(const std::vector<ConfigEntry> items, ParseConfig(text));
  for (const ConfigEntry& item : items) RETURN_IF_ERROR(CheckKey(app, item));
  for (const std::string& section : {SectionOf(app), std::string()}) {
    std::vector<std::pair<CLI::Option*, const ConfigEntry*>> open;
    for (const ConfigEntry& item : items) {
      const CLI::Option* flag = item.section == section ? FlagFor(app, item.key) : nullptr;
      if (flag != nullptr && flag->empty()) open.emplace_back(app.get_option(flag->get_name()), &item);
    }
    for (const auto& [flag, item] : open) flag->add_result(item->words);
  }
  return absl::OkStatus();
}

// CLI11 spells a type as "FILE", or with its choices as "TEXT:{a,b}".
FlagManual ManualOf(const CLI::Option& option) {
  FlagManual flag{.summary = option.get_description(), .takes_value = option.get_items_expected_max() > 0};
  for (const std::string& name : option.get_snames()) flag.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) flag.names.push_back("--" + name);
  const std::string type = option.get_type_name();
  flag.takes_path =
      type == "FILE" || type == "DIR" || type == "MODEL" || type == "DATA" || type == "PATH" || type == "LABELS";
  if (const size_t open = type.find('{'); open != std::string::npos) {
    flag.choices = absl::StrSplit(type.substr(open), absl::ByAnyChar("{,}"), absl::SkipEmpty());
  }
  return flag;
}

std::vector<CommandManual> ManualOf(const CLI::App& app) {
  std::vector<CommandManual> manual;
  for (const CLI::App* command : AllCommands(app)) {
    manual.push_back({command == &app ? "" : command->get_name(), command->get_description()});
    for (const CLI::Option* option : command->get_options()) {
      (option->nonpositional() ? manual.back().flags : manual.back().operands).push_back(ManualOf(*option));
    }
  }
  return manual;
}

// A script for transform_graph names no command, and may give a flag an empty value.
void AcceptTransformGraphScript(std::vector<std::string>& words) {
  const auto is_its_own = [](const std::string& word) {
    return word.starts_with("--in_graph") || word.starts_with("--transforms");
  };
  if (std::none_of(words.begin(), words.end(), is_its_own)) return;
  if (words[0] != "transform") words.insert(words.begin(), "transform");
  std::erase_if(words, [](const std::string& word) { return word == "--inputs=" || word == "--outputs="; });
}

// The first word that was not understood, with what it may have meant; empty if there is none.
std::string ExplainUnknownWord(const CLI::App& app, const CLI::App& command) {
  const std::vector<std::string> unknown = app.remaining(/*recurse=*/true);
  if (unknown.empty()) return "";
  const std::string word = unknown[0].substr(0, unknown[0].find('='));
  if (word.starts_with('-')) {
    // The dashes would make any two flags look alike.
    const std::string bare = word.substr(std::min(word.find_first_not_of('-'), word.size()));
    return absl::StrFormat("unknown flag '%s'; %s", word,
                           DidYouMean(bare, FlagNames(command), "--help lists the flags"));
  }
  std::vector<std::string> names;
  for (const CLI::App* other : command.get_subcommands({})) names.push_back(other->get_name());
  return absl::StrFormat("unexpected argument '%s'; %s", unknown[0], DidYouMean(word, names, "--help shows the usage"));
}

// Without the flags that name a model or shape what is printed.
void AddLibraryFlags(const std::string& command, CLI::App& app, Arguments& arguments) {
  constexpr absl::string_view kCommandOnly[] = {"help",  "in",         "against",  "json",      "graph",         "list",
                                                "color", "transforms", "in_graph", "out_graph", "output_as_text"};
  AddFlagsOf(command, app, arguments);
  for (CLI::Option* option : app.get_options()) {
    const std::string name = option->get_single_name();
    if (!option->nonpositional() || std::ranges::contains(kCommandOnly, name) || (command == "run" && name == "out"))
      app.remove_option(option);
  }
}

}  // namespace

std::vector<OptionDescription> DescribeOptions(const std::string& command) {
  CLI::App app;
  Arguments unused;
  AddLibraryFlags(command, app, unused);
  std::vector<OptionDescription> descriptions;
  for (const CLI::Option* option : app.get_options()) {
    FlagManual flag = ManualOf(*option);
    const std::string type = option->get_type_name();
    descriptions.push_back({.flag = option->get_single_name(),
                            .help = std::move(flag.summary),
                            .type = type.substr(0, type.find(':')),
                            .choices = std::move(flag.choices),
                            .is_switch = !flag.takes_value,
                            .repeats = option->get_items_expected_max() > 1});
  }
  return descriptions;
}

absl::StatusOr<Arguments> ParseOptions(const std::string& command, std::vector<std::string> words) {
  CLI::App app;
  Arguments arguments;
  AddLibraryFlags(command, app, arguments);
  std::reverse(words.begin(), words.end());
  try {
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    return absl::InvalidArgumentError(error.what());
  }
  return arguments;
}

void AddCommonFlags(CLI::App& app, Arguments& arguments) {
  app.footer(ExamplesOf(app.get_parent() != nullptr ? app.get_name() : ""));
  app.option_defaults()->group("Options");
  // CLI11 converts flags in the order of their definition, so the others find the values that this one adds.
  const auto read = [&app, &arguments](const std::string& path) {
    arguments.config = path;
    const absl::StatusOr<std::string> text = ReadFile(path, limits::kSideFileBytes);
    const absl::Status status = text.ok() ? At(path, ApplyConfig(app, *text)) : text.status();
    if (!status.ok()) throw CLI::ConfigError(std::string(status.message()));
  };
  app.add_option_function<std::string>("--config", read, "Take further flags from this TOML file")
      ->type_name("FILE")
      ->configurable(false);
  app.add_flag("-q,--quiet", arguments.quiet, "Print only errors, and what was asked for");
  app.add_flag("-v,--verbose", arguments.verbose, "Print more: each stage, each layer, and what was left alone");
}

void AddCompletionCommand(CLI::App& app, Invocation& invocation) {
  using Writer = std::string (*)(const std::vector<CommandManual>&);
  const std::map<std::string, Writer> writers = {
      {"bash", BashCompletion}, {"zsh", ZshCompletion}, {"fish", FishCompletion}};
  const auto print = [&app, &invocation, writers](const std::string& shell) {
    absl::PrintF("%s", writers.at(shell)(ManualOf(app)));
    invocation.command = nullptr;
  };
  CLI::App& command = *app.add_subcommand("completion", "Print a completion script for a shell");
  command.footer(ExamplesOf("completion"));
  command.add_option_function<std::string>("SHELL", print)->check(CLI::IsMember(writers))->required();
}

void Parse(CLI::App& app, std::vector<std::string> words, Invocation& invocation) {
  AcceptTransformGraphScript(words);
  std::reverse(words.begin(), words.end());
  try {
    app.parse(words);
    for (const CLI::Option* flag : app.parse_order()) {
      if (app.get_subcommands().empty() || flag->check_lname("quiet") || flag->check_lname("verbose")) continue;
      throw CLI::ValidationError(flag->get_name(), "it must come after the command");
    }
    const Arguments& arguments = invocation.arguments;
    if (invocation.command != nullptr && arguments.in.empty() && !arguments.list) throw CLI::RequiredError("--in");
  } catch (const CLI::Success& done) {
    invocation.command = nullptr;
    invocation.exit_status = app.exit(done);
  } catch (const CLI::ParseError& error) {
    const CLI::App& command = app.get_subcommands().empty() ? app : *app.get_subcommands()[0];
    // An unknown word is the likelier cause of whatever else is missing.
    const std::string unknown = ExplainUnknownWord(app, command);
    absl::FPrintF(stderr, "quantize: %s\n", unknown.empty() ? error.what() : unknown);
    if (unknown.empty())
      absl::FPrintF(stderr, "Run `quantize%s --help` for the flags and examples.\n",
                    &command == &app ? "" : " " + command.get_name());
    invocation.command = nullptr;
    invocation.exit_status = kExitBadInput;
  }
}

}  // namespace quantize::cli
