#!/usr/bin/env bash
# Checks formatting and runs the linters on everything, after a build. Takes the build folder, if it is not build/.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/install_packages.sh clang-format-22 clang-tidy-22 git
tools=$(scripts/python_env.sh tf2)/bin

git ls-files '*.cc' '*.h' | xargs clang-format-22 --dry-run --Werror
"$tools/ruff" format --check --quiet .
"$tools/ruff" check --quiet .
git ls-files '*.py' ':!tests' ':!python/quantize' | xargs "$tools/mypy"
# As built, since the build writes the types of its options.
MYPYPATH=${1:-build}/python "$tools/mypy" --package quantize

not_generated='(?<!\.pb\.cc)$'
run-clang-tidy-22 -p "${1:-build}" -quiet -j "$(nproc)" -extra-arg=-Wno-unknown-warning-option -extra-arg=-Wno-error \
  "$not_generated" 2>&1 | { grep -vE '\] clang-tidy-22 |^$|warnings? generated\.$' || true; }
