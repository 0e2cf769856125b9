// What must hold for every graph, tried on random ones. docs/testing.md says how to run more of them, or one.

#include <gtest/gtest.h>

#include "absl/strings/match.h"
#include "passes/portable/portable.h"
#include "passes/registry.h"
#include "passes/simplify/simplify.h"
#include "quant_kernels/dispatch.h"
#include "rewriter/graph/printer.h"
#include "rewriter/ops/ops.h"
#include "tests/property/builder.h"
#include "tests/property/checks.h"

namespace quantize::property {
namespace {

absl::Status CheckKeepsOutputs(absl::string_view what, const Graph& graph, const RandomGraph& source) {
  ASSIGN_OR_RETURN(const Results results, At(what, Compute(graph, source)));
  return CheckDistance(what, Distance(results, ExpectedOf(source), source), kRounding);
}

absl::StatusOr<Graph> CopyOf(const RandomGraph& source) {
  Graph graph = source.model.graph.Clone();
  RETURN_IF_ERROR(InferTypes(graph));
  return graph;
}

// Every instruction set and thread count gives the same bits. Returns them.
absl::StatusOr<Results> ComputeOnEngines(const Graph& graph, const RandomGraph& source) {
  const ExecutorOptions threaded = {.threads = 2 + static_cast<int>(source.seed % 2)};
  std::optional<Results> first;
  if (source.seed % 8 < 2) {
    ASSIGN_OR_RETURN(first, Compute(graph, source, &threaded));
  }
  for (const kernels::KernelSet* set : kernels::SupportedKernelSets()) {
    const ExecutorOptions options = {.isa = std::string(set->name)};
    ASSIGN_OR_RETURN(const Results results, At(options.isa, Compute(graph, source, &options)));
    if (!first) first = results;
    RETURN_IF_ERROR(CheckDistance(options.isa, Distance(results, *first, source), 0));
  }
  return *first;
}

struct Converted {
  std::string bytes;
  Graph graph;
  Results results;
};

absl::StatusOr<Converted> Convert(const RandomGraph& source, const QuantizeOptions& options, absl::string_view suffix) {
  ASSIGN_OR_RETURN(Quantized quantized, Quantize(source.model, options));
  ASSIGN_OR_RETURN(Graph graph, At("reading back", ReadConverted(quantized.bytes, source)));
  ASSIGN_OR_RETURN(const Results results, Compute(graph, source));
  RETURN_IF_ERROR(Save(source, suffix, quantized.bytes, results));
  return Converted{std::move(quantized.bytes), std::move(graph), results};
}

TEST(RandomGraphs, KeepTheirOutputsThroughEachPassInAnyOrder) {
  ForEachGraph([](const RandomGraph& source) -> absl::Status {
    ASSIGN_OR_RETURN(Graph graph, CopyOf(source));
    std::vector<Pass> passes;
    for (const std::span<const Pass> stage : {InferencePasses(), SimplifyPasses()}) {
      for (const int64_t i : Builder(source.seed).Permutation(static_cast<int>(stage.size())))
        passes.push_back(stage[i]);
    }
    passes.append_range(PortablePasses());
    PassContext context;
    for (const Pass& pass : passes) {
      ASSIGN_OR_RETURN(const bool changed, RunPasses({&pass, 1}, graph, context));
      if (changed) RETURN_IF_ERROR(CheckKeepsOutputs(pass.name, graph, source));
    }
    return absl::OkStatus();
  });
}

TEST(RandomGraphs, SettleInOneRunOfEachStage) {
  ForEachGraph([](const RandomGraph& source) -> absl::Status {
    ASSIGN_OR_RETURN(Graph graph, CopyOf(source));
    PassContext context;
    for (const auto stage : {Simplify, MakePortable}) {
      const char* name = stage == Simplify ? "simplify" : "make_portable";
      RETURN_IF_ERROR(stage(graph, context));
      RETURN_IF_ERROR(CheckKeepsOutputs(name, graph, source));
      for (const Pass& pass : stage == Simplify ? SimplifyPasses() : PortablePasses()) {
        const std::string before = PrintGraph(graph);
        ASSIGN_OR_RETURN(const bool changed, RunPasses({&pass, 1}, graph, context));
        if (changed && PrintGraph(graph) != before) return InvalidArgument("%s finds work after %s", pass.name, name);
      }
    }
    return absl::OkStatus();
  });
}

TEST(RandomGraphs, RunOnTheEngineAsOnTheReference) {
  ForEachGraph([](const RandomGraph& source) -> absl::Status {
    RETURN_IF_ERROR(Save(source, "source.pb", SerializeGraph(source.model.graph).value(), ExpectedOf(source)));
    ASSIGN_OR_RETURN(const Results results, ComputeOnEngines(source.model.graph, source));
    return CheckDistance("the engine", Distance(results, ExpectedOf(source), source), kRounding);
  });
}

TEST(RandomGraphs, ConvertToFloat) {
  ForEachGraph([](const RandomGraph& source) -> absl::Status {
    ASSIGN_OR_RETURN(const Converted converted, Convert(source, OptionsFor(source, Target::kFloat, false), "float.pb"));
    RETURN_IF_ERROR(CheckDistance("the result", Distance(converted.results, ExpectedOf(source), source), kRounding));
    ASSIGN_OR_RETURN(const Results results, ComputeOnEngines(converted.graph, source));
    return CheckDistance("the engine", Distance(results, converted.results, source), kRounding);
  });
}

// Far above the error of eight bits, and far below that of a wrong rewrite.
constexpr double kGrossError = 0.15;

TEST(RandomGraphs, ConvertToEightbit) {
  ForEachGraph([](const RandomGraph& source) -> absl::Status {
    QuantizeOptions options = OptionsFor(source, Target::kEightbit, /*calibrates=*/source.seed % 4 != 3);
    ASSIGN_OR_RETURN(const Converted converted, Convert(source, options, "eightbit.pb"));
    RETURN_IF_ERROR(CheckDistance("the result", QuantizationError(converted.results, source), kGrossError));
    ASSIGN_OR_RETURN(const Results results, ComputeOnEngines(converted.graph, source));
    RETURN_IF_ERROR(CheckDistance("the engine", Distance(results, converted.results, source), kRounding));
    if (source.seed % 5 != 0) return absl::OkStatus();
    options.fit.run.threads = 3;
    ASSIGN_OR_RETURN(const Quantized again, Quantize(source.model, options));
    return again.bytes == converted.bytes ? absl::OkStatus() : InvalidArgument("three threads give other bytes");
  });
}

class OtherTargets : public testing::TestWithParam<const char*> {};

TEST_P(OtherTargets, TakeARandomGraphOrSayWhatTheyLack) {
  const Target target = TargetNames().at(GetParam());
  int tried = 0, refused = 0;
  ForEachGraph([&](const RandomGraph& source) -> absl::Status {
    if (source.seed % 3 != static_cast<int>(target) % 3) return absl::OkStatus();
    ++tried;
    const std::string suffix = absl::StrCat(GetParam(), target == Target::kClassic ? ".pb" : "");
    const absl::StatusOr<Converted> converted = Convert(source, OptionsFor(source, target, true), suffix);
    const absl::string_view refusal = converted.status().message();
    if (absl::StrContains(refusal, "cannot express these nodes") || absl::StrContains(refusal, "reach every layer")) {
      ++refused;
      return absl::OkStatus();
    }
    RETURN_IF_ERROR(converted.status());
    return CheckDistance("the result", QuantizationError(converted->results, source), kGrossError);
  });
  std::cout << refused << " of " << tried << " refused\n";
  EXPECT_LE(refused, 1 + tried / 4);
}

INSTANTIATE_TEST_SUITE_P(All, OtherTargets, testing::Values("classic", "tflite", "onnx"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace quantize::property
