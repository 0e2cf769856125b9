#!/bin/bash
# Cross-compiles the kernels' tests for AArch64 and runs them under qemu-user, on a processor with the dot product
# instructions and on one without. Needs Debian's g++-aarch64-linux-gnu and qemu-user.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build/aarch64
root=$work/root

# The libraries are unpacked here, so that the system needs no second architecture.
if [ ! -d "$root" ]; then
  mkdir -p "$work/lists/partial"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State::Lists="$work/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$work")
  "${apt[@]}" update
  (cd "$work" && "${apt[@]}" download libabsl-dev libgtest-dev)
  for package in "$work"/*.deb; do dpkg-deb -x "$package" "$root"; done
fi
libraries=$root/usr/lib/aarch64-linux-gnu

objects=()
for source in quant_kernels/*.cc quant_kernels/isa/{scalar,neon_dot}.cc tests/quant_kernels/*.cc; do
  case $source in
    */neon_dot.cc) flags=(-O2 -march=armv8.2-a+dotprod) ;;
    tests/*) flags=(-O0) ;;
    *) flags=(-O2) ;;
  esac
  objects+=("$work/$(basename "$source").o")
  aarch64-linux-gnu-g++ -std=c++23 -ffp-contract=off "${flags[@]}" -I. -isystem "$root/usr/include" -c "$source" \
    -o "${objects[-1]}"
done
aarch64-linux-gnu-g++ "${objects[@]}" -L"$libraries" -lgtest_main -lgtest \
  -Wl,--start-group "$libraries"/libabsl_*.a -Wl,--end-group -o "$work/kernels_test"

run() { qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH="$libraries" -cpu "$1" "$work/kernels_test" --gtest_brief=1; }
EXPECTED_BEST_ISA=neon_dot run neoverse-n1
EXPECTED_BEST_ISA=scalar run cortex-a53
