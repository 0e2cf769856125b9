#!/usr/bin/env bash
# Installs what the build needs, builds everything and runs the tests that need no TensorFlow.
# Takes the name of a CMake preset, and then options for CMake.
set -euo pipefail
cd "$(dirname "$0")/.."
preset=${1:-release}
scripts/install_packages.sh
cmake --preset "$preset" "${@:2}"
cmake --build --preset "$preset" --parallel "$(nproc)"
ctest --preset "$preset" --parallel "$(nproc)"
