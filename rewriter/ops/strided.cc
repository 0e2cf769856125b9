#include "rewriter/ops/strided.h"

#include <cstring>

#include "rewriter/ops/shapes.h"

namespace quantize::ops {
namespace {

// The axes of a block, innermost first, merged wherever every view runs straight on.
std::vector<Run> MergeAxes(const Dims& block, std::span<const View> views) {
  std::vector<Run> axes;
  for (int axis = static_cast<int>(block.size()) - 1; axis >= 0; --axis) {
    if (block[axis] == 1) continue;
    Run next{block[axis]};
    bool continues = !axes.empty();
    for (size_t v = 0; v < views.size(); ++v) {
      next.step[v] = views[v].strides[axis];
      continues = continues && next.step[v] == axes.back().step[v] * axes.back().length;
    }
    if (continues) {
      axes.back().length *= next.length;
    } else {
      axes.push_back(next);
    }
  }
  if (axes.empty()) axes.emplace_back();
  return axes;
}

template <size_t kBytes>
struct Bytes {
  char bytes[kBytes];
};

template <class T>
void CopyRunOf(const Tensor& from, Tensor& to, const Run& run) {
  const T* source = from.data<T>() + run.offset[0];
  T* target = to.mutable_data<T>() + run.offset[1];
  if (run.step[0] == 1 && run.step[1] == 1) {
    std::copy_n(source, run.length, target);
  } else if (run.step[0] == 0 && run.step[1] == 1) {
    // Doubling what is filled takes a few block copies, whatever the element's type.
    std::copy_n(source, std::min<int64_t>(run.length, 1), target);
    for (int64_t done = 1; done < run.length; done *= 2)
      std::copy_n(target, std::min(done, run.length - done), target + done);
  } else {
    for (int64_t i = 0; i < run.length; ++i) target[i * run.step[1]] = source[i * run.step[0]];
  }
}

auto RunCopier(DType dtype) {
  switch (SizeOf(dtype)) {
    case 1:
      return CopyRunOf<Bytes<1>>;
    case 2:
      return CopyRunOf<Bytes<2>>;
    case 4:
      return CopyRunOf<Bytes<4>>;
    case 8:
      return CopyRunOf<Bytes<8>>;
    case 16:
      return CopyRunOf<Bytes<16>>;
    default:
      assert(dtype == DType::kString);
      return CopyRunOf<std::string>;
  }
}

}  // namespace

View View::Of(const Dims& dims) {
  View view{0, Ints(dims.size(), 1)};
  for (size_t axis = dims.size(); axis-- > 1;) view.strides[axis - 1] = view.strides[axis] * dims[axis];
  return view;
}

View View::Repeating(const Dims& dims, size_t rank) {
  View view = Of(dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) view.strides[axis] = 0;
  }
  view.strides.insert(view.strides.begin(), rank - dims.size(), 0);
  return view;
}

View View::From(const Dims& dims, const Ints& corner) {
  View view = Of(dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) view.offset += corner[axis] * view.strides[axis];
  return view;
}

void ForEachRun(const Dims& block, std::initializer_list<View> views, absl::FunctionRef<void(const Run&)> visit) {
  if (NumElements(block) <= 0) return;
  const std::vector<Run> axes = MergeAxes(block, views);
  Run run = axes[0];
  std::transform(views.begin(), views.end(), run.offset.begin(), [](const View& view) { return view.offset; });
  Ints position(axes.size());
  for (size_t axis = 0; axis < axes.size();) {
    visit(run);
    for (axis = 1; axis < axes.size(); ++axis) {
      const bool wraps = ++position[axis] == axes[axis].length;
      for (int v = 0; v < 3; ++v) run.offset[v] += axes[axis].step[v] * (wraps ? 1 - axes[axis].length : 1);
      if (!wraps) break;
      position[axis] = 0;
    }
  }
}

void CopyElements(const Tensor& from, int64_t from_offset, Tensor& to, int64_t to_offset, int64_t count) {
  RunCopier(from.dtype())(from, to, {count, {from_offset, to_offset}, {1, 1}});
}

void CopyBlock(const Dims& block, const Tensor& from, const View& from_view, Tensor& to, const View& to_view) {
  const auto copy = RunCopier(from.dtype());
  ForEachRun(block, {from_view, to_view}, [&](const Run& run) { copy(from, to, run); });
}

Tensor ReadBlock(const Tensor& x, const Dims& block, const View& view) {
  Tensor out = Tensor::Uninitialized(x.dtype(), block);
  CopyBlock(block, x, view, out, View::Of(block));
  return out;
}

Tensor BroadcastTo(const Tensor& x, const Dims& dims) {
  if (x.size() == NumElements(dims)) return x.Reshaped(dims);
  return ReadBlock(x, dims, View::Repeating(x.dims(), dims.size()));
}

Tensor Transpose(const Tensor& x, const Ints& order) {
  if (std::is_sorted(order.begin(), order.end())) return x;
  const View dense = View::Of(x.dims());
  Dims dims;
  View view;
  for (const int64_t axis : order) {
    dims.push_back(x.dims()[axis]);
    view.strides.push_back(dense.strides[axis]);
  }
  return ReadBlock(x, dims, view);
}

Tensor SliceAxis(const Tensor& x, int axis, int64_t first, int64_t count) {
  Ints corner(x.rank());
  corner[axis] = first;
  return ReadBlock(x, WithDim(x.dims(), axis, count).dims(), View::From(x.dims(), corner));
}

Tensor Take(const Tensor& x, int axis, const Ints& indices) {
  const AxisSplit split(x.dims(), axis);
  Tensor out = Tensor::Uninitialized(x.dtype(), WithDim(x.dims(), axis, std::ssize(indices)).dims());
  const auto copy = RunCopier(x.dtype());
  int64_t written = 0;
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    for (const int64_t index : indices) {
      copy(x, out, {split.inner, {(outer * split.size + index) * split.inner, written}, {1, 1}});
      written += split.inner;
    }
  }
  return out;
}

Tensor Concat(std::span<const Tensor> parts, int axis) {
  Dims dims = parts[0].dims();
  for (const Tensor& part : parts.subspan(1)) dims[axis] += part.dim(axis);
  Tensor out = Tensor::Uninitialized(parts[0].dtype(), dims);
  Ints corner(dims.size());
  for (const Tensor& part : parts) {
    CopyBlock(part.dims(), part, View::Of(part.dims()), out, View::From(dims, corner));
    corner[axis] += part.dim(axis);
  }
  return out;
}

}  // namespace quantize::ops
