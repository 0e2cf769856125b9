// tests/tensorflow/test_diff.py holds these tables against TensorFlow's own definitions.

#include "rewriter/ops/default_attributes.h"

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"

namespace quantize {
namespace {

struct DefaultRow {
  absl::string_view name;
  Attr value;
  absl::string_view ops;
};

std::vector<DefaultRow> OriginalDefaults() {
  return {
      {"acceptable_fraction", 1.0f, "DecodeJpeg"},
      {"adj_x", false, "BatchMatMul BatchMatMulV2 BatchMatMulV3"},
      {"adj_y", false, "BatchMatMul BatchMatMulV2 BatchMatMulV3"},
      {"align", std::string("RIGHT_LEFT"), "MatrixDiagV3 MatrixSetDiagV3"},
      {"align_corners", false,
       "QuantizedResizeBilinear ResizeArea ResizeBicubic ResizeBilinear ResizeBilinearGrad ResizeNearestNeighbor"},
      {"alpha", 0.2f, "LeakyRelu LeakyReluGrad"},
      {"alpha", 1.0f, "LRN LRNGrad"},
      {"antialias", true, "ScaleAndTranslate"},
      {"axis", int64_t{-1}, "OneHot QuantizeAndDequantizeV4"},
      {"axis", int64_t{0}, "Pack Unpack"},
      {"batch_dim", int64_t{0}, "ReverseSequence"},
      {"bad_color", Tensor::Vector<uint8_t>({255, 0, 0, 255}), "ImageSummary"},
      {"batch_dims", int64_t{0}, "GatherV2 ResourceGather"},
      {"begin_mask", int64_t{0}, "StridedSlice StridedSliceGrad TensorStridedSliceUpdate"},
      {"beta", 0.5f, "LRN LRNGrad"},
      {"bias", 1.0f, "LRN LRNGrad"},
      {"binary_output", false, "DenseBincount"},
      {"cancel_pending_enqueues", false, "QueueCloseV2"},
      {"capacity", int64_t{-1}, "FIFOQueueV2 PaddingFIFOQueueV2 RandomShuffleQueueV2"},
      {"cell_clip", 0.0f, "BlockLSTMV2"},
      {"cell_clip", 3.0f, "BlockLSTM LSTMBlockCell"},
      {"channels", int64_t{0}, "DecodeBmp DecodeJpeg DecodePng"},
      {"clear_after_read", true, "TensorArrayV2 TensorArrayV3"},
      {"clip_boxes", true, "CombinedNonMaxSuppression"},
      {"compression_type", std::string(), "TFRecordReaderV2"},
      {"config", std::string(), "PartitionedCall StatefulPartitionedCall"},
      {"config_proto", std::string(), "PartitionedCall StatefulPartitionedCall"},
      {"container", std::string(),
       "FIFOQueueV2 HashTableV2 MutableHashTableV2 OneShotIterator PaddingFIFOQueueV2 RandomShuffleQueueV2 "
       "TFRecordReaderV2 VarHandleOp Variable VariableV2"},
      {"data_format", std::string("NDHWC"), "AvgPool3D Conv3D Conv3DBackpropInputV2 MaxPool3D"},
      {"data_format", std::string("NHWC"),
       "AvgPool AvgPoolGrad BiasAdd BiasAddGrad Conv2D Conv2DBackpropFilter Conv2DBackpropFilterV2 Conv2DBackpropInput "
       "Conv2DBackpropInputV2 DepthToSpace DepthwiseConv2dNative DepthwiseConv2dNativeBackpropFilter "
       "DepthwiseConv2dNativeBackpropInput FusedBatchNorm FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3 "
       "FusedBatchNormV2 FusedBatchNormV3 MaxPool MaxPoolGrad MaxPoolV2 SpaceToDepth"},
      {"dct_coefficient_count", int64_t{13}, "Mfcc"},
      {"dct_method", std::string(), "DecodeJpeg"},
      {"delete_old_dirs", true, "MergeV2Checkpoints"},
      {"depth_radius", int64_t{5}, "LRN LRNGrad"},
      {"desired_channels", int64_t{-1}, "DecodeWav"},
      {"desired_samples", int64_t{-1}, "DecodeWav"},
      {"dilations", Ints{1, 1, 1, 1, 1}, "Conv3D Conv3DBackpropInputV2"},
      {"dilations", Ints{1, 1, 1, 1},
       "Conv2D Conv2DBackpropFilter Conv2DBackpropFilterV2 Conv2DBackpropInput Conv2DBackpropInputV2 "
       "DepthwiseConv2dNative DepthwiseConv2dNativeBackpropFilter DepthwiseConv2dNativeBackpropInput QuantizedConv2D"},
      {"dtype", DType::kFloat,
       "StatelessRandomNormal StatelessRandomNormalV2 StatelessRandomUniform StatelessRandomUniformV2 "
       "StatelessTruncatedNormal StatelessTruncatedNormalV2"},
      {"dtype", DType::kUint8, "DecodePng"},
      {"dynamic_size", false, "TensorArrayV2 TensorArrayV3"},
      {"element_shape", Shape(), "TensorArrayGatherV3 TensorArrayV2 TensorArrayV3 TensorListConcat"},
      {"element_shape_except0", Shape(), "TensorArrayConcatV3"},
      {"ellipsis_mask", int64_t{0}, "StridedSlice StridedSliceGrad TensorStridedSliceUpdate"},
      {"end_mask", int64_t{0}, "StridedSlice StridedSliceGrad TensorStridedSliceUpdate"},
      {"epsilon", 0.0001f,
       "FusedBatchNorm FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3 FusedBatchNormV2 FusedBatchNormV3"},
      {"exclusive", false, "Cumprod Cumsum"},
      {"executor_type", std::string(), "PartitionedCall StatefulPartitionedCall"},
      {"explicit_paddings", Ints(),
       "Conv2D Conv2DBackpropFilter Conv2DBackpropFilterV2 Conv2DBackpropInput Conv2DBackpropInputV2"},
      {"extrapolation_value", 0.0f, "CropAndResize"},
      {"fancy_upscaling", true, "DecodeJpeg"},
      {"filterbank_channel_count", int64_t{40}, "Mfcc"},
      {"first_n", int64_t{-1}, "Print"},
      {"forget_bias", 1.0f, "BlockLSTM LSTMBlockCell"},
      {"given_y_max", 0.0f, "QuantizedInstanceNorm"},
      {"given_y_min", 0.0f, "QuantizedInstanceNorm"},
      {"grad_x", false, "BatchMatMulV3"},
      {"grad_y", false, "BatchMatMulV3"},
      {"half_pixel_centers", false,
       "QuantizedResizeBilinear ResizeBicubic ResizeBilinear ResizeBilinearGrad ResizeNearestNeighbor"},
      {"identical_element_shapes", false, "TensorArrayV3"},
      {"ignore_lookup_error", true, "DestroyResourceOp"},
      {"include_batch_in_index", false, "MaxPoolWithArgmax"},
      {"index_type", DType::kInt32, "Fill"},
      {"init", false, "Empty"},
      {"input_max", 0.0f, "QuantizeAndDequantize"},
      {"input_min", 0.0f, "QuantizeAndDequantize"},
      {"iou_threshold", 0.5f, "NonMaxSuppression"},
      {"is_constant", false, "Enter RefEnter"},
      {"is_training", true,
       "FusedBatchNorm FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3 FusedBatchNormV2 FusedBatchNormV3"},
      {"keep_dims", false, "All Any EuclideanNorm Max Mean Min Prod Sum"},
      {"kernel_type", std::string("lanczos3"), "ScaleAndTranslate"},
      {"little_endian", true, "DecodeRaw"},
      {"lower_frequency_limit", 20.0f, "Mfcc"},
      {"magnitude_squared", false, "AudioSpectrogram"},
      {"max", 6.0f, "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxArgsGradient"},
      {"max_images", int64_t{3}, "ImageSummary"},
      {"message", std::string(), "PreventGradient Print"},
      {"method", std::string("bilinear"), "CropAndResize"},
      {"min", -6.0f, "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxArgsGradient"},
      {"min_after_dequeue", int64_t{0}, "RandomShuffleQueueV2"},
      {"min_separation", 0.001f, "QuantizedInstanceNorm"},
      {"mode", std::string("MIN_COMBINED"), "Dequantize QuantizeV2"},
      {"narrow_range", false,
       "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVars "
       "FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannel FakeQuantWithMinMaxVarsPerChannelGradient "
       "QuantizeAndDequantizeV4"},
      {"new_axis_mask", int64_t{0}, "StridedSlice StridedSliceGrad TensorStridedSliceUpdate"},
      {"num_bits", int64_t{8},
       "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVars "
       "FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannel FakeQuantWithMinMaxVarsPerChannelGradient "
       "QuantizeAndDequantize QuantizeAndDequantizeV2 QuantizeAndDequantizeV4"},
      {"num_elements", int64_t{-1}, "TensorListStack"},
      {"out_idx", DType::kInt32, "ListDiff Unique"},
      {"out_type", DType::kInt32, "LowerBound Shape ShapeN Size UpperBound VariableShape"},
      {"out_type", DType::kQint32, "QuantizedConv2D"},
      {"out_type", DType::kQuint8, "QuantizedRelu QuantizedRelu6"},
      {"output_range_given", false, "QuantizedInstanceNorm"},
      {"output_shapes", Ints(), "Case If IteratorFromStringHandle IteratorFromStringHandleV2 StatelessCase While"},
      {"output_type", DType::kInt64, "ArgMax ArgMin"},
      {"output_types", Ints(), "IteratorFromStringHandle IteratorFromStringHandleV2"},
      {"pad_per_class", false, "CombinedNonMaxSuppression"},
      {"pad_to_max_output_size", false, "NonMaxSuppressionV4 NonMaxSuppressionV5"},
      {"parallel_iterations", int64_t{10}, "Enter RefEnter While"},
      {"preferred_shard", int64_t{-1}, "Restore RestoreSlice"},
      {"range_given", false, "QuantizeAndDequantize QuantizeAndDequantizeV2 QuantizeAndDequantizeV4"},
      {"range_given", true, "QuantizeAndDequantizeV3"},
      {"ratio", int64_t{1}, "DecodeJpeg"},
      {"resize_align_corners", false, "FusedResizeAndPadConv2D"},
      {"reverse", false, "Cumprod Cumsum"},
      {"round_mode", std::string("HALF_AWAY_FROM_ZERO"), "QuantizeV2"},
      {"round_mode", std::string("HALF_TO_EVEN"), "QuantizeAndDequantizeV2 QuantizeAndDequantizeV4"},
      {"seed", int64_t{0},
       "RandomShuffle RandomShuffleQueueV2 RandomStandardNormal RandomUniform RandomUniformInt TruncatedNormal"},
      {"seed2", int64_t{0},
       "RandomShuffle RandomShuffleQueueV2 RandomStandardNormal RandomUniform RandomUniformInt TruncatedNormal"},
      {"separator", std::string(), "StringJoin"},
      {"shape", Shape(), "Placeholder"},
      {"shapes", Ints(), "FIFOQueueV2 PaddingFIFOQueueV2 RandomShuffleQueueV2"},
      {"shared_name", std::string(),
       "FIFOQueueV2 HashTableV2 MutableHashTableV2 OneShotIterator PaddingFIFOQueueV2 RandomShuffleQueueV2 "
       "TFRecordReaderV2 VarHandleOp Variable VariableV2"},
      {"shrink_axis_mask", int64_t{0}, "StridedSlice StridedSliceGrad TensorStridedSliceUpdate"},
      {"signed_input", true,
       "QuantizeAndDequantize QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4"},
      {"sorted", true, "TopK TopKV2"},
      {"squeeze_dims", Ints(), "Squeeze"},
      {"stack_name", std::string(), "StackV2"},
      {"summarize", int64_t{3}, "Assert Print"},
      {"swap_memory", false, "StackPushV2"},
      {"T", DType::kBool, "Where"},
      {"T", DType::kComplex64, "Angle ComplexAbs Imag Real"},
      {"T", DType::kFloat,
       "Complex HistogramSummary ImageSummary LRN LRNGrad LeakyRelu LeakyReluGrad MaxPool MaxPoolGrad MaxPoolV2 "
       "NonMaxSuppressionV2 "
       "NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5"},
      {"T", DType::kInt32,
       "BroadcastArgs BroadcastGradientArgs InTopK InTopKV2 InvertPermutation StatelessRandomNormal "
       "StatelessRandomUniform StatelessTruncatedNormal"},
      {"Tactivation", DType::kQuint8, "QuantizedMatMul"},
      {"Targmax", DType::kInt64, "MaxPoolWithArgmax"},
      {"Tblock_shape", DType::kInt32, "BatchToSpaceND SpaceToBatchND"},
      {"Tcrops", DType::kInt32, "BatchToSpaceND"},
      {"Tdim", DType::kInt32, "ExpandDims"},
      {"tensor_array_name", std::string(), "TensorArrayV2 TensorArrayV3"},
      {"TI", DType::kInt64, "OneHot"},
      {"Tidx", DType::kInt32,
       "All Any ArgMax ArgMin BatchToSpace BroadcastTo ConcatV2 Cumprod Cumsum EuclideanNorm LinSpace Max Mean Min "
       "Prod Range ReverseV2 Sum"},
      {"timeout_ms", int64_t{-1},
       "QueueDequeue QueueDequeueMany QueueDequeueManyV2 QueueDequeueUpTo QueueDequeueUpToV2 QueueDequeueV2 "
       "QueueEnqueueManyV2 QueueEnqueueV2"},
      {"Tindex", DType::kInt64, "MatrixBandPart"},
      {"Tlabels", DType::kInt64, "SparseSoftmaxCrossEntropyWithLogits"},
      {"Tlen", DType::kInt64, "ReverseSequence SplitV"},
      {"Tmultiples", DType::kInt32, "Tile"},
      {"Tnumsegments", DType::kInt32, "UnsortedSegmentSum"},
      {"Tout", DType::kComplex64, "Complex"},
      {"Tout", DType::kFloat, "Angle ComplexAbs Imag Real"},
      {"Toutput", DType::kQint32, "QuantizedAdd QuantizedMatMul QuantizedMul"},
      {"Tpaddings", DType::kInt32, "MirrorPad Pad PadV2 SpaceToBatch SpaceToBatchND"},
      {"Tperm", DType::kInt32, "Transpose"},
      {"transpose_a", false, "MatMul QuantizedMatMul"},
      {"transpose_b", false, "MatMul QuantizedMatMul"},
      {"Truncate", false, "Cast"},
      {"try_recover_truncated", false, "DecodeJpeg"},
      {"Tseed", DType::kInt64,
       "StatelessRandomGetKeyCounter StatelessRandomNormal StatelessRandomUniform StatelessTruncatedNormal"},
      {"Tshape", DType::kInt32,
       "Conv3DBackpropInputV2 QuantizedReshape Reshape StatelessRandomNormalV2 StatelessRandomUniformV2 "
       "StatelessTruncatedNormalV2"},
      {"update_slots", true, "ApplyAdagrad ResourceApplyAdagrad"},
      {"upper_frequency_limit", 4000.0f, "Mfcc"},
      {"use_cudnn_on_gpu", true,
       "Conv2D Conv2DBackpropFilter Conv2DBackpropFilterV2 Conv2DBackpropInput Conv2DBackpropInputV2"},
      {"use_locking", false,
       "ApplyAdadelta ApplyAdagrad ApplyAdam ApplyCenteredRMSProp ApplyFtrl ApplyGradientDescent ApplyMomentum "
       "ApplyRMSProp AssignAdd AssignSub ResourceApplyAdadelta ResourceApplyAdagrad ResourceApplyAdam "
       "ResourceApplyCenteredRMSProp ResourceApplyFtrl ResourceApplyGradientDescent ResourceApplyKerasMomentum "
       "ResourceApplyMomentum ResourceApplyRMSProp ScatterAdd ScatterSub"},
      {"use_locking", true, "Assign ScatterUpdate"},
      {"use_nesterov", false,
       "ApplyAdam ApplyMomentum ResourceApplyAdam ResourceApplyKerasMomentum ResourceApplyMomentum"},
      {"use_node_name_sharing", false, "HashTableV2 MutableHashTableV2"},
      {"use_peephole", false, "BlockLSTM BlockLSTMV2 LSTMBlockCell"},
      {"validate_indices", true, "Gather ResourceGather SparseToDense"},
      {"validate_shape", true, "Assign"},
      {"var_name", std::string(), "TemporaryVariable"},
      {"variance_epsilon", 1e-05f, "QuantizedInstanceNorm"},
  };
}

std::vector<DefaultRow> RecentDefaults() {
  return {
      {"allow_missing_files", false, "MergeV2Checkpoints"},
      {"allowed_devices", Ints(), "VarHandleOp"},
      {"axis", int64_t{-1}, "Dequantize QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeV2"},
      {"bad_indices_policy", std::string(), "GatherNd ScatterNd TensorScatterAdd TensorScatterUpdate"},
      {"debug_name", std::string(), "VarHandleOp"},
      {"dtype", DType::kFloat, "Dequantize"},
      {"ensure_minimum_range", 0.01f, "QuantizeV2"},
      {"explicit_paddings", Ints(),
       "DepthwiseConv2dNative DepthwiseConv2dNativeBackpropFilter DepthwiseConv2dNativeBackpropInput MaxPool "
       "MaxPoolGrad"},
      {"exponential_avg_factor", 1.0f, "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3"},
      {"grad_a", false, "MatMul"},
      {"grad_b", false, "MatMul"},
      {"grad_x", false, "BatchMatMul BatchMatMulV2"},
      {"grad_y", false, "BatchMatMul BatchMatMulV2"},
      {"incompatible_shape_error", true, "Equal NotEqual"},
      {"index_type", DType::kInt32, "TopKV2"},
      {"multiply_linear_by_lr", false, "ApplyFtrl ResourceApplyFtrl"},
      {"narrow_range", false, "Dequantize QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeV2"},
      {"output_shapes", Ints(), "StatelessIf StatelessWhile"},
      {"parallel_iterations", int64_t{10}, "StatelessWhile"},
      {"resize_if_index_out_of_bounds", false, "TensorListSetItem"},
      {"shape_type", DType::kInt32, "ConcatOffset"},
      {"T_threshold", DType::kFloat, "NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4"},
      {"Tcomplex", DType::kComplex64, "IRFFT RFFT"},
      {"Tk", DType::kInt32, "TopKV2"},
      {"Treal", DType::kFloat, "IRFFT RFFT"},
      {"Tshape", DType::kInt32, "TensorListGetItem"},
      {"validate_shape", false, "AssignVariableOp"},
  };
}

using DefaultsByOp = absl::flat_hash_map<absl::string_view, std::vector<DefaultAttr>>;

DefaultsByOp IndexDefaults() {
  DefaultsByOp index = {{"", {}}};
  for (const bool is_recent : {false, true}) {
    for (const DefaultRow& row : is_recent ? RecentDefaults() : OriginalDefaults()) {
      for (const absl::string_view op : absl::StrSplit(row.ops, ' ')) {
        index[op].push_back({row.name, row.value, is_recent});
      }
    }
  }
  return index;
}

}  // namespace

const std::vector<DefaultAttr>& DefaultAttrsOf(absl::string_view op) {
  static const DefaultsByOp& index = *new DefaultsByOp(IndexDefaults());
  return index.at(index.contains(op) ? op : "");
}

}  // namespace quantize
