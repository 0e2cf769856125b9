#!/usr/bin/env bash
# Installs what the build needs, builds the command and quantizes the example.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/install_packages.sh
cmake --preset release
cmake --build --preset release --parallel "$(nproc)" --target quantize_cli
set -x
build/bin/quantize --in golden_graphs/example/graph.pbtxt --calibration golden_graphs/example/samples.npy \
  --out build/example_int8.pb
