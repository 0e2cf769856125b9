#include "passes/portable/portable.h"

#include "passes/portable/passes.h"

namespace quantize {

std::span<const Pass> PortablePasses() {
  static constexpr Pass kPasses[] = {
      {"replace_new_ops", "Spells ops that TensorFlow 1.14 lacks with those it has", portable::ReplaceNewOps},
      {"portable_windows", "Spells convolutions and pools so that every CPU kernel takes them",
       portable::PortableWindows},
      {"avoid_optimizer_faults", "Respells what TensorFlow's graph optimizer breaks", portable::AvoidOptimizerFaults},
      {"enter_constants", "Brings the constants that a loop reads into its frame", portable::EnterConstants},
      {"mark_outputs", "Gives the outputs their names, and marks their nodes", portable::MarkOutputs},
      {"complete_attributes", "Fills in the types and counts that TensorFlow requires", portable::CompleteAttributes},
      {"strip_attributes", "Removes devices, and attributes that TensorFlow 1.14 rejects", portable::StripAttributes},
      {"stamp_header", "Sets the producer version and drops unused functions", portable::StampHeader},
  };
  return kPasses;
}

absl::Status MakePortable(Graph& graph, PassContext& context) {
  return RunPasses(PortablePasses(), graph, context).status();
}

}  // namespace quantize
