// The public API and MatchesGolden(), a GoogleTest matcher. The program that includes this links GTest::gmock itself.

#pragma once

#include "quantize/quantize.h"
// Second, so that the library's macros stay hidden.
#include "passes/golden_matchers.h"
