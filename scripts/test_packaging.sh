#!/usr/bin/env bash
# Packages the committed tree in every way that the docs name, and quantizes the example with each, outside the checkout.
# Name some of the checks to run only those.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
"$checkout/scripts/install_packages.sh" ccache dpkg-dev file git python3-venv

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone --quiet "$checkout" source
cp -r source/golden_graphs/example example

# Every build folder lies directly in its source folder, so builds with the same flags can share objects.
export TMPDIR=$work CCACHE_BASEDIR=$work CCACHE_NOHASHDIR=1 CMAKE_CXX_COMPILER_LAUNCHER=ccache CXX=c++
export CMAKE_GENERATOR=Ninja SKBUILD_BUILD_DIR=build PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_QUIET=1
CMAKE_BUILD_PARALLEL_LEVEL=$(nproc)
export CMAKE_BUILD_PARALLEL_LEVEL
unset PYTHONPATH

# Shows a command's output only if it fails.
quietly() { "$@" >"$work/log" 2>&1 || { tail -n 60 "$work/log" && false; }; }

# The first example of a page in the given language.
example_from() { awk "/^\`\`\`\$/ && inside { exit } inside; /^\`\`\`$2\$/ { inside = 1 }" "source/docs/$1"; }

build() {
  quietly cmake -S source -B source/build -DQUANTIZE_BUILD_TESTS=OFF
  quietly cmake --build source/build
}

# Every package must give the very bytes that the first one gave.
check_result() {
  [[ -s $1 ]]
  [[ -f expected.pb ]] || cp "$1" expected.pb
  cmp "$1" expected.pb
  rm "$1"
}

check_command() {
  quietly "$1" --in example/graph.pbtxt --calibration example/samples.npy --out result.pb
  check_result result.pb
}

# Builds and runs the docs' program. Takes the build folder, the CMake code that gets the library, and options for CMake.
check_consumer() {
  mkdir -p consumer
  example_from library.md cpp >consumer/export.cc
  {
    echo 'cmake_minimum_required(VERSION 4.4)'
    echo 'project(consumer CXX)'
    example_from library.md cmake | sed "${2:+s|^find_package.*|$2|}"
  } >consumer/CMakeLists.txt
  quietly cmake -S consumer -B "$1" "${@:3}"
  quietly cmake --build "$1" --target export
  quietly "$1/export" example/graph.pbtxt example/samples.npy result.pb
  check_result result.pb
}

check_python() {
  /usr/bin/python3 -m venv --clear venv
  venv/bin/pip install "$1"
  check_command venv/bin/quantize
  (cd example && quietly ../venv/bin/python -c "$(cd .. && example_from python.md python)")
  check_result example/int8.pb
  venv/bin/python -c 'import importlib.resources, quantize.options, quantize.testing
assert (importlib.resources.files("quantize") / "py.typed").is_file()'
}

installed() {
  build
  quietly cmake --install source/build --prefix staged
  # The package must not depend on where it was installed.
  mv staged prefix
  [[ $(ls prefix/include) == quantize ]]
  check_command prefix/bin/quantize
  check_consumer consumer-installed "" -DCMAKE_PREFIX_PATH="$work/prefix"
  c++ -std=c++23 -fsyntax-only -Wall -Werror -Wno-cpp -I prefix/include -x c++ - <<<'#include <quantize/testing.h>'
}

subdirectory() { check_consumer source/build-subdirectory "add_subdirectory($work/source quantize EXCLUDE_FROM_ALL)"; }

fetched() {
  local fetch="include(FetchContent)\nFetchContent_Declare(quantize GIT_REPOSITORY file://$work/source \
GIT_TAG $(git -C source rev-parse HEAD))\nFetchContent_MakeAvailable(quantize)"
  # Built from the first clone, whose objects are cached; a real fetch is then only configured.
  check_consumer source/build-fetched "$fetch" -DFETCHCONTENT_SOURCE_DIR_QUANTIZE="$work/source"
  quietly cmake -S consumer -B consumer-fetched
}

# Fails unless a .deb depends directly on the packages that own the files on standard input.
check_depends() {
  local depends owner
  depends=$(dpkg-deb --field "$1" Depends)
  for owner in $(xargs -r realpath -s | sed 's|^\(/usr\)\?|*|' | xargs dpkg-query --search | cut -d: -f1 | sort -u); do
    [[ ", $depends," == *", $owner"[\ ,]* ]] || { echo "$1 lacks $owner: $depends" && false; }
  done
}

debian() {
  build
  quietly cpack --config source/build/CPackConfig.cmake -B debs
  quietly apt-get install --simulate ./debs/*.deb
  for package in debs/*.deb; do dpkg-deb --extract "$package" root; done
  check_command root/usr/bin/quantize
  check_consumer consumer-debian "" -DCMAKE_PREFIX_PATH="$work/root/usr"
  local libraries
  libraries=/lib/$(dpkg-architecture --query DEB_HOST_MULTIARCH)
  objdump -p root/usr/bin/quantize | awk -v folder="$libraries" '$1 == "NEEDED" { print folder "/" $2 }' |
    check_depends debs/quantize_*.deb
  grep LINK_LIBRARIES consumer-debian/build.ninja | grep -oE '/usr/lib/[^ ]+\.so\b' | grep -v "$work" |
    check_depends debs/libquantize-dev_*.deb
}

wheel() {
  /usr/bin/python3 -m venv --clear venv
  SKBUILD_BUILD_DIR=build-wheel venv/bin/pip wheel --no-deps --wheel-dir wheels ./source
  check_python wheels/quantize-*.whl
}

git_url() { check_python "git+file://$work/source"; }

checks=("$@")
((${#checks[@]})) || checks=(installed debian subdirectory fetched wheel git_url)
for check in "${checks[@]}"; do
  "$check"
  echo "$check: passed"
done
