#pragma once

#include <cstdint>
#include <limits>

// The sizes beyond which input is refused. docs/limits.md gives the reason for each.
namespace quantize::limits {

// Protobuf and FlatBuffers address no more.
inline constexpr int64_t kModelFileBytes = std::numeric_limits<int32_t>::max();
// Labels, ranges and other small files that are read whole.
inline constexpr int64_t kSideFileBytes = int64_t{256} << 20;
// Of messages in a model file. It is protobuf's own limit for binary files.
inline constexpr int kMessageNesting = 100;

// For one tensor, stored or computed, and for all the constants of a file once their repeated values are spelled out.
inline constexpr int64_t kTensorBytes = int64_t{8} << 30;
// TensorFlow's own limit.
inline constexpr int kTensorAxes = 254;
inline constexpr int kNodeOutputs = 1 << 16;
// Of a TensorArray or TensorList.
inline constexpr int64_t kListElements = 1 << 24;
inline constexpr int64_t kBatchSamples = 1 << 20;
// Of the batch that is made up for an input when there is no data.
inline constexpr int64_t kSyntheticElements = int64_t{1} << 27;

inline constexpr int kCallDepth = 256;
inline constexpr int64_t kInlinedNodes = 2'000'000;
inline constexpr int kLoopNesting = 64;
// Over all loops of one run.
inline constexpr int64_t kLoopIterations = 1'000'000;

// How many more elements a folded node may store than its inputs did.
inline constexpr int64_t kFoldedGrowth = 1 << 16;
// Folding takes the constants of a graph no further than this.
inline constexpr int64_t kFoldedBytes = kModelFileBytes;

// A checkpoint's names share their prefixes, so a small index could spell out very many bytes.
inline constexpr int64_t kCheckpointNameBytes = 4096;
inline constexpr int64_t kAllCheckpointNameBytes = int64_t{128} << 20;
// One array of a .npz file.
inline constexpr int64_t kUnpackedBytes = int64_t{16} << 30;
inline constexpr int64_t kPicturePixels = int64_t{1} << 28;

}  // namespace quantize::limits
