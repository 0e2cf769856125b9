#pragma once

#include "passes/inference/steps.h"

// Tells the user where an inference graph does not behave as one would expect.
namespace quantize::inference {

// For a variable that the outputs read and that each run writes from its data. The updates must still be in the graph.
void NoteCarriedState(const Graph& graph, const std::vector<MovingAverage>& averages, Notes& notes);

// For results that depend on chance, or on the other samples of a batch.
void NoteWhatVaries(const Graph& graph, Notes& notes);

}  // namespace quantize::inference
