#include "quant_kernels/dispatch.h"
#include "rewriter/graph/traversal.h"
#include "rewriter/runtime/executor.h"
#include "rewriter/runtime/fused/region.h"
#include "rewriter/runtime/fused/schedule.h"
#include "rewriter/runtime/reference/interpreter.h"

namespace quantize {
namespace {

// What the regions refer to. Each fusion keeps it alive.
struct Shared {
  Shared(fused::GraphReader graph_reader, const kernels::KernelSet& kernels, int threads)
      : reader(std::move(graph_reader)), machine(kernels, threads) {}

  const fused::GraphReader reader;
  fused::Machine machine;
};

Fusion AsFusion(std::shared_ptr<fused::Region> region, std::shared_ptr<Shared> shared) {
  return {.inputs = region->inputs(),
          .outputs = region->outputs(),
          .watched = region->watched(),
          .run = [shared, region](std::span<const Tensor> inputs, Fusion::Watcher watcher,
                                  std::vector<StepProfile>* profile) { return region->Run(inputs, watcher, profile); }};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Executor>> CreateEngine(const Graph& graph, const ExecutorOptions& options) {
  ASSIGN_OR_RETURN(const kernels::KernelSet* kernels, kernels::FindKernelSet(options.isa));
  const std::vector<Value> fetches = options.fetches.empty() ? graph.output_values() : options.fetches;
  std::vector<Value> wanted = fetches;
  wanted.append_range(options.watched);
  const std::vector<const Node*> order = AncestorsInOrder(graph, NodesOf(wanted));
  const auto shared =
      std::make_shared<Shared>(fused::GraphReader(order, options.feeds, wanted), *kernels, options.threads);

  fused::Schedule schedule = fused::ScheduleSteps(shared->reader, order, wanted);
  schedule.read_elsewhere.insert(fetches.begin(), fetches.end());
  const absl::flat_hash_set<Value> watched(options.watched.begin(), options.watched.end());
  std::vector<Fusion> fusions;
  for (std::vector<fused::StepPtr>& steps : schedule.regions) {
    fusions.push_back(AsFusion(std::make_shared<fused::Region>(std::move(steps), schedule.read_elsewhere, watched,
                                                               shared->reader, shared->machine),
                               shared));
  }
  return CreateInterpreter(graph, options, std::move(fusions), kernels->name);
}

}  // namespace quantize
