#!/usr/bin/env bash
# Checks formatting and runs the linters, after a build. Given a commit, clang-tidy reads only what changed since.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/install_packages.sh clang-format clang-tidy git
tools=$(scripts/python_env.sh tf2)/bin

git ls-files '*.cc' '*.h' | xargs clang-format --dry-run --Werror
"$tools/ruff" format --check --quiet .
"$tools/ruff" check --quiet .
git ls-files '*.py' ':!tests' | xargs "$tools/mypy"

sources_to_tidy() {
  if (($# == 0)); then
    git ls-files '*.cc'
    return
  fi
  git diff --name-only --diff-filter=d "$1" -- '*.cc'
  # A header is read through a source that includes it.
  git diff --name-only --diff-filter=d "$1" -- '*.h' | while read -r header; do
    git grep --files-with-matches --fixed-strings "\"$header\"" -- '*.cc' | sed -n 1p || true
  done
}
# Sources for other processors are not in this build.
sources_to_tidy "$@" | sort -u | while read -r source; do
  if grep --quiet --fixed-strings "/$source\"" build/compile_commands.json; then echo "$source"; fi
done | xargs --no-run-if-empty --max-procs "$(nproc)" --max-args 4 \
  clang-tidy -p build --quiet --extra-arg=-Wno-unknown-warning-option --extra-arg=-Wno-error 2>&1 |
  { grep -v ' warnings\? generated\.$' || true; }
