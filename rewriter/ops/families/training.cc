#include "rewriter/ops/registry.h"
#include "rewriter/ops/shapes.h"

// These ops never reach an inference graph, so they have types and no evaluation.
namespace quantize::ops {
namespace {

absl::Status NoOutputs(Call&) { return absl::OkStatus(); }

// One output like each of the given inputs.
template <int... kInputs>
absl::Status Like(Call& call) {
  for (const int index : {kInputs...}) {
    REQUIRE(index < call.num_inputs(), "it lacks input %d", index);
    RETURN_IF_ERROR(call.Declare({call.dtype(index), call.shape(index)}));
  }
  return absl::OkStatus();
}

template <DType... kTypes>
absl::Status Scalars(Call& call) {
  for (const DType dtype : {kTypes...}) RETURN_IF_ERROR(call.Declare({dtype, Shape::Scalar()}));
  return absl::OkStatus();
}

// An output of the main type, in the shape that an input spells.
template <int kShapeInput>
absl::Status ShapedBy(Call& call) {
  ASSIGN_OR_RETURN(const Shape shape, call.AsShape(kShapeInput));
  return call.Declare({call.type_attr("T"), shape});
}

absl::Status Variable(Call& call) {
  const auto shape = call.attr<Shape>("shape");
  // The first Variable op spells an unknown shape as a scalar.
  return call.Declare({call.type_attr("dtype"), call.node().Is("Variable") && shape.rank() == 0 ? Shape() : shape});
}

absl::Status VarHandle(Call& call) {
  const TensorType content{call.type_attr("dtype"), call.attr<Shape>("shape")};
  return call.Declare({DType::kResource, Shape::Scalar(), {}, std::make_shared<TensorType>(content)});
}

Shape ContentShape(const Call& call) { return call.type(0).content ? call.type(0).content->shape : Shape(); }

absl::Status ReadVariable(Call& call) { return call.Declare({call.type_attr("dtype"), ContentShape(call)}); }

absl::Status VariableShape(Call& call) {
  return call.Declare({call.type_attr("out_type", DType::kInt32), {ContentShape(call).rank()}});
}

absl::Status ResourceGather(Call& call) {
  const Shape shape = Concatenate(call.shape(1), WithoutAxis(ContentShape(call), 0));
  return call.Declare({call.type_attr("dtype"), call.attr<int64_t>("batch_dims") == 0 ? shape : Shape()});
}

absl::Status Assign(Call& call) {
  ASSIGN_OR_RETURN(const Shape shape,
                   SameShape(call.attr<bool>("validate_shape", true) ? call.shape(0) : Shape(), call.shape(1)));
  return call.Declare({call.dtype(1), shape});
}

template <DType kType>
absl::Status OfType(Call& call) {
  return call.Declare({kType});
}

absl::Status StackElement(Call& call) { return call.Declare({call.type_attr("elem_type", call.type_attr("T"))}); }

absl::Status BiasAddGrad(Call& call) {
  return call.Declare({call.dtype(0), {call.dim(0, call.attr<std::string>("data_format") == "NCHW" ? 1 : -1)}});
}

absl::Status FusedBatchNormGrad(Call& call) {
  RETURN_IF_ERROR(Like<1, 2, 2>(call));
  RETURN_IF_ERROR(call.Declare({call.dtype(2)}));
  return call.Declare({call.dtype(2)});
}

absl::Status CrossEntropy(Call& call) {
  // The dense op broadcasts its logits against its labels.
  Shape shape = call.shape(0);
  if (call.node().Is("SoftmaxCrossEntropyWithLogits")) shape = Broadcast(shape, call.shape(1)).value_or(Shape());
  RETURN_IF_ERROR(call.Declare({call.dtype(0), {shape.dim(0)}}));
  return call.Declare({call.dtype(0), {shape.dim(0), shape.dim(1)}});
}

absl::Status BroadcastGradientArgs(Call& call) {
  RETURN_IF_ERROR(call.Declare({call.dtype(0), {kUnknownDim}}));
  return call.Declare({call.dtype(0), {kUnknownDim}});
}

absl::Status ConcatOffset(Call& call) {
  for (int i = 1; i < call.num_inputs(); ++i) RETURN_IF_ERROR(call.Declare({call.dtype(i), call.shape(i)}));
  return absl::OkStatus();
}

absl::Status InTopK(Call& call) { return call.Declare({DType::kBool, {call.dim(0, 0)}}); }

// `shapes` may be empty; each is put after `leading`.
absl::Status DeclareComponents(Call& call, const char* types_name, const std::vector<Shape>& shapes,
                               const Shape& leading) {
  const auto dtypes = call.attr<std::vector<DType>>(types_name);
  for (size_t i = 0; i < dtypes.size(); ++i) {
    RETURN_IF_ERROR(
        call.Declare({dtypes[i], shapes.size() == dtypes.size() ? Concatenate(leading, shapes[i]) : Shape()}));
  }
  return absl::OkStatus();
}

absl::Status Restore(Call& call) { return DeclareComponents(call, "dtypes", {}, Shape()); }

absl::Status IteratorGetNext(Call& call) {
  return DeclareComponents(call, "output_types", call.attr<std::vector<Shape>>("output_shapes"), Shape::Scalar());
}

absl::Status Dequeue(Call& call) {
  Shape leading = Shape::Scalar();
  if (call.num_inputs() > 1) {
    const bool exact = call.node().IsAnyOf({"QueueDequeueMany", "QueueDequeueManyV2"});
    leading = {exact ? call.integer(1).value_or(kUnknownDim) : kUnknownDim};
  }
  const auto shapes = call.node().input(0).node->attr<std::vector<Shape>>("shapes");
  if (!shapes.empty()) return DeclareComponents(call, "component_types", shapes, leading);
  // What a queue holds does not depend on the graph's inputs, so this record cannot be stale.
  return DeclareComponents(call, "component_types", call.attr<std::vector<Shape>>("_output_shapes"), Shape::Scalar());
}

absl::Status DecodeImage(Call& call) {
  const auto channels = call.attr<int64_t>("channels");
  return call.Declare(
      {call.type_attr("dtype", DType::kUint8), {kUnknownDim, kUnknownDim, channels > 0 ? channels : kUnknownDim}});
}

absl::Status DecodeRaw(Call& call) {
  return call.Declare({call.type_attr("out_type"), Concatenate(call.shape(0), {kUnknownDim})});
}

OpDef TypesOnly(const char* names, const char* inputs, OpFunction function, unsigned flags = kStateful) {
  return {names, inputs, function, QuantRole::kFloat, flags | kTypesOnly};
}

OpDef Gradient(const char* names, const char* inputs, OpFunction function) {
  return TypesOnly(names, inputs, function, 0);
}

}  // namespace

OpTable TrainingOps() {
  using enum DType;
  return {
      TypesOnly("Variable VariableV2 TemporaryVariable", "", Variable),
      TypesOnly("VarHandleOp", "", VarHandle),
      TypesOnly("ReadVariableOp", "resource", ReadVariable),
      TypesOnly("VariableShape", "resource", VariableShape),
      TypesOnly("ResourceGather", "resource index", ResourceGather),
      TypesOnly("IsVariableInitialized VarIsInitializedOp", "any", Scalars<kBool>),
      TypesOnly("Assign", "T T", Assign),
      TypesOnly("CountUpTo AssignAdd AssignSub ScatterAdd ScatterSub ScatterUpdate ApplyGradientDescent ApplyMomentum "
                "ApplyAdam "
                "ApplyAdagrad ApplyAdadelta ApplyRMSProp ApplyCenteredRMSProp ApplyFtrl",
                "T any...", Like<0>),
      TypesOnly("AssignVariableOp AssignAddVariableOp AssignSubVariableOp ResourceScatterAdd ResourceScatterUpdate "
                "ResourceApplyGradientDescent ResourceApplyMomentum ResourceApplyKerasMomentum ResourceApplyAdam "
                "ResourceApplyAdagrad ResourceApplyAdadelta ResourceApplyRMSProp ResourceApplyCenteredRMSProp "
                "ResourceApplyFtrl",
                "resource any...", NoOutputs),
      TypesOnly("Save SaveV2 SaveSlices MergeV2Checkpoints", "string any...", NoOutputs),
      TypesOnly("ControlTrigger", "", NoOutputs),
      TypesOnly("StackV2", "index", OfType<kResource>),
      TypesOnly("StackPushV2 StackPopV2", "resource any...", StackElement),
      TypesOnly("RestoreV2", "string string string", Restore),
      Gradient("ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad SoftplusGrad SoftsignGrad SigmoidGrad TanhGrad "
               "SqrtGrad RsqrtGrad ReciprocalGrad",
               "T T", Like<1>),
      Gradient("MaxPoolGrad LRNGrad", "T T T", Like<0>),
      Gradient("FakeQuantWithMinMaxArgsGradient ResizeBilinearGrad", "any any", Like<1>),
      Gradient("FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannelGradient", "float float float float",
               Like<1, 2, 3>),
      Gradient("AvgPoolGrad", "index:1 T", ShapedBy<0>),
      Gradient("StridedSliceGrad", "index:1 index index index T", ShapedBy<0>),
      Gradient("Conv2DBackpropFilter DepthwiseConv2dNativeBackpropFilter", "T index:1 T", ShapedBy<1>),
      Gradient("BiasAddGrad", "T", BiasAddGrad),
      Gradient("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3", "T T float any...", FusedBatchNormGrad),
      Gradient("SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", "T any", CrossEntropy),
      Gradient("BroadcastGradientArgs", "T:1 T:1", BroadcastGradientArgs),
      Gradient("ConcatOffset", "index index...", ConcatOffset),
      Gradient("InTopK InTopKV2", "float index any...", InTopK),
      TypesOnly("FIFOQueueV2 PaddingFIFOQueueV2 RandomShuffleQueueV2 Iterator IteratorV2 OneShotIterator "
                "IteratorFromStringHandle IteratorFromStringHandleV2 AnonymousIterator HashTableV2 MutableHashTableV2 "
                "TFRecordReaderV2",
                "any...", Scalars<kResource>),
      TypesOnly("QueueDequeue QueueDequeueV2", "any", Dequeue),
      TypesOnly("QueueDequeueMany QueueDequeueManyV2 QueueDequeueUpTo QueueDequeueUpToV2", "any index", Dequeue),
      TypesOnly("QueueEnqueueV2 QueueEnqueueManyV2 QueueCloseV2 MakeIterator", "any any...", NoOutputs),
      TypesOnly("QueueSizeV2", "any", Scalars<kInt32>),
      TypesOnly("IteratorGetNext IteratorGetNextSync", "any", IteratorGetNext),
      TypesOnly("RandomShuffle", "T", Like<0>),
      TypesOnly("DecodeJpeg DecodePng DecodeBmp", "string", DecodeImage, 0),
      TypesOnly("ReaderReadV2", "resource resource", Scalars<kString, kString>),
      TypesOnly("ReadFile StringJoin TensorArrayV2", "any...", OfType<kString>),
      TypesOnly("DecodeRaw", "string", DecodeRaw, 0),
      TypesOnly("ScalarSummary HistogramSummary ImageSummary MergeSummary ShardedFilename IteratorToStringHandle",
                "any...", Scalars<kString>),
  };
}

}  // namespace quantize::ops
