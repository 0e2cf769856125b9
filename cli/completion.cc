#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "cli/manual.h"

namespace quantize::cli {
namespace {

std::string Words(const std::vector<std::string>& words) { return absl::StrJoin(words, " "); }

std::string CommandNames(const std::vector<CommandManual>& commands) {
  std::vector<std::string> names;
  for (size_t i = 1; i < commands.size(); ++i) names.push_back(commands[i].name);
  return Words(names);
}

// The arms of a `case` over the command, with the conversion last, as the default.
std::string CaseArms(const std::vector<CommandManual>& commands, std::string (*body)(const CommandManual&)) {
  std::string arms;
  for (size_t i = 1; i < commands.size(); ++i)
    absl::StrAppend(&arms, "  ", commands[i].name, ")\n", body(commands[i]), "    ;;\n");
  return absl::StrCat(arms, "  *)\n", body(commands[0]), "    ;;\n");
}

std::string BashValues(const FlagManual& flag) {
  return flag.takes_path ? "paths=1" : absl::StrCat("words='", Words(flag.choices), "'");
}

std::string BashCommand(const CommandManual& command) {
  std::string text = "    case $previous in\n";
  std::vector<std::string> names;
  for (const FlagManual& flag : command.flags) {
    names.append_range(flag.names);
    if (flag.takes_value)
      absl::StrAppend(&text, "    ", absl::StrJoin(flag.names, "|"), ") ", BashValues(flag), " ;;\n");
  }
  return absl::StrFormat(
      "%s    *) [[ $current == -* ]] && words='%s' || %s ;;\n    esac\n", text, Words(names),
      command.operands.empty() ? "words=${commands:-'" + Words(names) + "'}" : BashValues(command.operands[0]));
}

std::string ZshValues(const FlagManual& flag) {
  return flag.takes_path ? ":path:_files" : flag.choices.empty() ? ":value: " : ":value:(" + Words(flag.choices) + ")";
}

std::string ZshText(const std::string& text) {
  return absl::StrReplaceAll(text, {{"'", "'\\''"}, {"[", "\\["}, {"]", "\\]"}, {":", "\\:"}});
}

std::string ZshCommand(const CommandManual& command) {
  std::string text = command.name.empty() ? "    _arguments" : "    shift words; ((CURRENT--))\n    _arguments";
  for (const FlagManual& flag : command.flags) {
    for (const std::string& name : flag.names) {
      absl::StrAppendFormat(&text, " \\\n      '*%s%s[%s]%s'", name, flag.takes_value ? "=" : "", ZshText(flag.summary),
                            flag.takes_value ? ZshValues(flag) : "");
    }
  }
  for (const FlagManual& operand : command.operands) absl::StrAppend(&text, " \\\n      '", ZshValues(operand), "'");
  return text + "\n";
}

std::string FishValues(const FlagManual& flag) {
  return flag.takes_path ? " -F" : flag.choices.empty() ? "" : " -a '" + Words(flag.choices) + "'";
}

std::string FishSummary(const std::string& text) { return " -d '" + absl::StrReplaceAll(text, {{"'", "\\'"}}) + "'\n"; }

}  // namespace

// Bash splits "--flag=value" into three words.
std::string BashCompletion(const std::vector<CommandManual>& commands) {
  constexpr char kScript[] = R"script(_quantize() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]} commands= words= paths=
  [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD-2]}
  [[ $current == = ]] && current=
  ((COMP_CWORD == 1)) && commands='%s'
  case ${commands:+none}${COMP_WORDS[1]} in
%s  esac
  if [[ $paths ]]; then
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -f -- "$current")
  else
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
  fi
}
complete -F _quantize quantize
)script";
  return absl::StrFormat(kScript, CommandNames(commands), CaseArms(commands, BashCommand));
}

// Works both as a file on $fpath and when it is sourced.
std::string ZshCompletion(const std::vector<CommandManual>& commands) {
  constexpr char kScript[] = R"script(#compdef quantize
_quantize() {
  local -a verbs=(%s)
  if ((CURRENT == 2)) && [[ $PREFIX != -* ]]; then
    _describe command verbs
    return
  fi
  case $words[2] in
%s  esac
}
if [[ $funcstack[1] == _quantize ]]; then _quantize "$@"; else compdef _quantize quantize; fi
)script";
  std::vector<std::string> verbs;
  for (size_t i = 1; i < commands.size(); ++i)
    verbs.push_back("'" + commands[i].name + ":" + ZshText(commands[i].summary) + "'");
  return absl::StrFormat(kScript, Words(verbs), CaseArms(commands, ZshCommand));
}

std::string FishCompletion(const std::vector<CommandManual>& commands) {
  std::string text = "complete -c quantize -f\n";
  for (const CommandManual& command : commands) {
    const std::string start =
        command.name.empty()
            ? "complete -c quantize -n 'not __fish_seen_subcommand_from " + CommandNames(commands) + "'"
            : "complete -c quantize -n '__fish_seen_subcommand_from " + command.name + "'";
    if (!command.name.empty()) {
      absl::StrAppend(&text, "complete -c quantize -n 'test (count (commandline -opc)) = 1' -a ", command.name,
                      FishSummary(command.summary));
    }
    for (const FlagManual& flag : command.flags) {
      text += start;
      for (const std::string& name : flag.names) {
        text += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
      }
      absl::StrAppend(&text,
                      !flag.takes_value ? ""
                      : flag.takes_path ? " -r"
                                        : " -x",
                      FishValues(flag), FishSummary(flag.summary));
    }
    if (!command.operands.empty()) absl::StrAppend(&text, start, FishValues(command.operands[0]), "\n");
  }
  return text;
}

}  // namespace quantize::cli
