// The public API. docs/library.md describes it.

#pragma once

// Programs that use abseil often have macros of these names, so ours end with this file.
#pragma push_macro("RETURN_IF_ERROR")
#pragma push_macro("ASSIGN_OR_RETURN")
#undef RETURN_IF_ERROR
#undef ASSIGN_OR_RETURN

#include "passes/diff.h"
#include "passes/execute.h"
#include "passes/inspect.h"
#include "passes/io.h"
#include "passes/qat/qat.h"
#include "passes/quantize.h"
#include "passes/registry.h"
#include "passes/report.h"
#include "passes/transform_graph.h"
#include "rewriter/graph/matcher.h"

#undef RETURN_IF_ERROR
#undef ASSIGN_OR_RETURN
#pragma pop_macro("RETURN_IF_ERROR")
#pragma pop_macro("ASSIGN_OR_RETURN")
