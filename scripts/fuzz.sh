#!/usr/bin/env bash
# Builds the fuzzer and runs targets under AddressSanitizer and UndefinedBehaviorSanitizer.
# Takes the CPU seconds for each target, and then the targets if not all of them. Later runs go on from the corpus.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:-60}
scripts/install_packages.sh clang-22 libclang-rt-22-dev llvm-22
cmake --preset fuzz
cmake --build build-fuzz --target fuzzer --parallel "$(nproc)"

targets=("${@:2}")
((${#targets[@]})) || mapfile -t targets < <(build-fuzz/bin/fuzzer)
for target in "${targets[@]}"; do
  corpus=build-fuzz/corpus/$target
  mkdir -p "$corpus"
  status=0
  (
    # libFuzzer's own limit counts wall time, of which a busy machine gives it little.
    ulimit -S -c 0 -t "$seconds"
    QUANTIZE_FUZZ_TARGET=$target QUANTIZE_FUZZ_SEEDS=$corpus exec build-fuzz/bin/fuzzer "$corpus" -max_len=32768 \
      -timeout=120 -artifact_prefix="build-fuzz/$target-" -print_final_stats=1
  ) 2>"build-fuzz/$target.log" || status=$?
  if ((status != 0)); then
    tail -n 60 "build-fuzz/$target.log"
    exit "$status"
  fi
  echo "$target: $(grep number_of_executed_units "build-fuzz/$target.log")"
done
