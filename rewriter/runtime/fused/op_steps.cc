#include "rewriter/runtime/fused/op_steps.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "rewriter/ops/ops.h"

namespace quantize::fused {
namespace {

using kernels::CodeRange;
using kernels::CodeScale;
using kernels::Context;

// 255 times this many codes still sum exactly in a float.
constexpr int64_t kLongestExactSum = 65793;

int64_t LastDim(const Dims& dims) { return dims.empty() ? 1 : dims.back(); }

Ints SortedAxes(Ints axes, int64_t rank) {
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  std::sort(axes.begin(), axes.end());
  return axes;
}

class Quantize final : public Step {
 public:
  Quantize(Tensor factors, CodeRange range) : factors_(std::move(factors)), range_(range) {}
  std::string kind() const override { return "quantize"; }

  std::optional<Dims> Infer(Views in) const override {
    if (!IsPerChannel(factors_, in[0]->rank(), LastDim(in[0]->dims))) return std::nullopt;
    return in[0]->dims;
  }
  bool IsPerSample(Views in) const override { return Step::IsPerSample(in) && in[0]->rank() > 1; }
  void Run(Context& context, Views in, const View& out) const override {
    kernels::QuantizeFloats(context, in[0]->floats(), {1, out.size() / factors_.size(), factors_.size()},
                            {.values = factors_.data<float>(), .by_column = factors_.size() > 1}, range_, out.data);
  }

 private:
  Tensor factors_;
  CodeRange range_;
};

class QuantizeByPeaks final : public Step {
 public:
  QuantizeByPeaks(float limit, CodeRange range) : limit_(limit), range_(range) {}
  std::string kind() const override { return "quantize by peak"; }

  std::optional<Dims> Infer(Views in) const override {
    const View &x = *in[0], &peaks = *in[1];
    if (x.rank() < 2 || peaks.rank() != x.rank() || peaks.dims[0] != x.dims[0] || peaks.Count(1, x.rank() - 1) != 1 ||
        (peaks.dims.back() != 1 && peaks.dims.back() != x.dims.back())) {
      return std::nullopt;
    }
    return x.dims;
  }
  void Run(Context& context, Views in, const View& out) const override {
    std::vector<float> factors(in[1]->floats(), in[1]->floats() + in[1]->size());
    for (float& factor : factors) factor = limit_ / factor;
    const int64_t columns = in[1]->dims.back();
    kernels::QuantizeFloats(context, in[0]->floats(), {out.dims[0], out.Count(1, out.rank()) / columns, columns},
                            {.values = factors.data(), .by_group = true, .by_column = columns > 1}, range_, out.data);
  }

 private:
  float limit_;
  CodeRange range_;
};

class ReducingStep : public Step {
 public:
  explicit ReducingStep(Reduction reduction) : reduction_(std::move(reduction)) {}

  std::optional<Dims> Infer(Views in) const override {
    if (!reduction_.Split(in[0]->dims)) return std::nullopt;
    return reduction_.Reduce(in[0]->dims);
  }
  bool IsPerSample(Views in) const override {
    return Step::IsPerSample(in) && SortedAxes(reduction_.axes, in[0]->rank()).front() > 0;
  }

 protected:
  Reduction reduction_;
};

class Peaks final : public ReducingStep {
 public:
  Peaks(Reduction reduction, bool magnitude, float floor)
      : ReducingStep(std::move(reduction)), magnitude_(magnitude), floor_(floor) {}
  std::string kind() const override { return "peak"; }

  void Run(Context& context, Views in, const View& out) const override {
    kernels::FindPeaks(context, in[0]->floats(), *reduction_.Split(in[0]->dims), magnitude_, floor_, out.floats());
  }

 private:
  bool magnitude_;
  float floor_;
};

class FloatMean final : public ReducingStep {
 public:
  using ReducingStep::ReducingStep;
  std::string kind() const override { return "float mean"; }

  void Run(Context& context, Views in, const View& out) const override {
    kernels::AverageRows(context, in[0]->floats(), *reduction_.Split(in[0]->dims), out.floats());
  }
};

class Sum final : public ReducingStep {
 public:
  Sum(Reduction reduction, int zero_point, Tensor factors, CodeRange range)
      : ReducingStep(std::move(reduction)), zero_point_(zero_point), factors_(std::move(factors)), range_(range) {}
  std::string kind() const override { return "mean"; }

  std::optional<Dims> Infer(Views in) const override {
    const std::optional<Dims> dims = ReducingStep::Infer(in);
    if (!dims) return std::nullopt;
    const kernels::Matrices shape = *reduction_.Split(in[0]->dims);
    const int64_t channels = LastDim(*dims) == shape.columns ? shape.columns : 1;
    const bool fits =
        shape.rows <= kLongestExactSum && IsPerChannel(factors_, static_cast<int>(dims->size()), channels);
    return fits ? dims : std::nullopt;
  }
  void Run(Context& context, Views in, const View& out) const override {
    kernels::SumRows(context, in[0]->data, zero_point_, *reduction_.Split(in[0]->dims),
                     {.values = factors_.data<float>(), .by_column = factors_.size() > 1}, range_, out.data);
  }

 private:
  int zero_point_;
  Tensor factors_;
  CodeRange range_;
};

class Dequantize final : public Step {
 public:
  explicit Dequantize(CodeScale scale) : scale_(scale) {}
  std::string kind() const override { return "dequantize"; }

  std::optional<Dims> Infer(Views in) const override { return in[0]->dims; }
  void Run(Context& context, Views in, const View& out) const override {
    kernels::DequantizeCodes(context, in[0]->data, out.size(), scale_, out.floats());
  }

 private:
  CodeScale scale_;
};

class Softmax final : public Step {
 public:
  std::string kind() const override { return "softmax"; }

  std::optional<Dims> Infer(Views in) const override {
    return in[0]->rank() > 0 ? std::optional(in[0]->dims) : std::nullopt;
  }
  bool IsPerSample(Views in) const override { return Step::IsPerSample(in) && in[0]->rank() > 1; }
  void Run(Context& context, Views in, const View& out) const override {
    kernels::Softmax(context, in[0]->floats(), out.size() / out.dims.back(), out.dims.back(), out.floats());
  }
};

class Binary final : public Step {
 public:
  Binary(CodeScale a, CodeScale b, std::optional<float> factor, CodeRange range)
      : a_(a), b_(b), factor_(factor), range_(range) {}
  std::string kind() const override { return factor_ ? "mul" : "add"; }

  std::optional<Dims> Infer(Views in) const override { return BroadcastDims(in[0]->dims, in[1]->dims); }
  bool IsPerSample(Views in) const override { return BroadcastsWithinSamples(in); }
  void Run(Context& context, Views in, const View& out) const override {
    const Dims a_dims = Aligned(in, 0), b_dims = Aligned(in, 1);
    const kernels::Operand a = {in[0]->data, a_dims, a_}, b = {in[1]->data, b_dims, b_};
    if (factor_) {
      kernels::MultiplyCodes(context, a, b, *factor_, range_, out.data);
    } else {
      kernels::AddCodes(context, a, b, range_, out.data);
    }
  }

 private:
  static Dims Aligned(Views in, int index) {
    Dims dims(std::max(in[0]->rank(), in[1]->rank()), 1);
    std::copy(in[index]->dims.rbegin(), in[index]->dims.rend(), dims.rbegin());
    return dims;
  }

  CodeScale a_, b_;
  std::optional<float> factor_;
  CodeRange range_;
};

class FloatMatMul final : public Step {
 public:
  explicit FloatMatMul(bool transposed) : transposed_(transposed) {}
  std::string kind() const override { return "float matmul"; }

  std::optional<Dims> Infer(Views in) const override {
    Dims a = in[0]->dims, b = in[1]->dims;
    if (a.size() < 3 || a.size() != b.size()) return std::nullopt;
    if (transposed_) std::swap(b.end()[-2], b.back());
    if (!std::equal(a.begin(), a.end() - 2, b.begin()) || a.back() != b.end()[-2]) return std::nullopt;
    a.back() = b.back();
    return a;
  }
  int64_t MultiplyAdds(Views in, const View& out) const override { return out.size() * in[0]->dims.back(); }
  void Run(Context& context, Views in, const View& out) const override {
    const kernels::Matrices shape = {out.Count(0, out.rank() - 2), out.dims.end()[-2], in[0]->dims.back()};
    kernels::MultiplyMatrices(context, in[0]->floats(), shape, in[1]->floats(), out.dims.back(), transposed_,
                              out.floats());
  }

 private:
  bool transposed_;
};

class Concat final : public Step {
 public:
  Concat(int64_t axis, std::vector<std::optional<kernels::CodeTable>> tables)
      : axis_(axis), tables_(std::move(tables)) {}
  std::string kind() const override { return "concat"; }

  std::optional<Dims> Infer(Views in) const override {
    if (axis_ < -in[0]->rank() || axis_ >= in[0]->rank()) return std::nullopt;
    const int axis = Axis(in);
    Dims dims = in[0]->dims;
    int64_t total = 0;
    for (const View* part : in) {
      if (part->rank() != in[0]->rank()) return std::nullopt;
      total += dims[axis] = part->dims[axis];
      if (part->dims != dims) return std::nullopt;
    }
    dims[axis] = total;
    return dims;
  }
  bool IsPerSample(Views in) const override { return Step::IsPerSample(in) && Axis(in) > 0; }
  std::optional<int64_t> CopyOffset(Views in, int index) const override {
    if (tables_[index] || Axis(in) != in[0]->rank() - 1) return std::nullopt;
    int64_t offset = 0;
    for (const View* part : in.first(index)) offset += part->dims.back();
    return offset;
  }
  void Run(Context& context, Views in, const View& out) const override {
    const int axis = Axis(in);
    const int64_t bytes = ElementBytes(output);
    uint8_t* to = out.data;
    for (size_t i = 0; i < in.size(); ++i) {
      const int64_t columns = in[i]->Count(axis, out.rank()) * bytes;
      if (in[i]->data != to) {
        kernels::MapCodes(context, in[i]->data, out.Count(0, axis), columns, tables_[i] ? &*tables_[i] : nullptr, to,
                          out.Count(axis, out.rank()) * bytes);
      }
      to += columns;
    }
  }

 private:
  int Axis(Views in) const { return static_cast<int>(axis_ < 0 ? axis_ + in[0]->rank() : axis_); }

  int64_t axis_;
  std::vector<std::optional<kernels::CodeTable>> tables_;
};

// Pooling, or padding as a window of one pixel.
class WindowStep final : public Step {
 public:
  using Operator =
      std::function<void(Context&, const View&, const kernels::ImageShape&, const kernels::Window&, const View&)>;

  WindowStep(std::string kind, Sliding sliding, Operator run)
      : kind_(std::move(kind)), sliding_(sliding), run_(std::move(run)) {}
  std::string kind() const override { return kind_; }

  std::optional<Dims> Infer(Views in) const override {
    if (in[0]->rank() != 4) return std::nullopt;
    const kernels::ImageShape image = AsImages(in[0]->dims);
    const std::optional<kernels::Window> window = sliding_.Place(image);
    if (!window) return std::nullopt;
    const kernels::ImageShape out = window->OutputShape(image, image.channels);
    return Dims{out.batch, out.height, out.width, out.channels};
  }
  void Run(Context& context, Views in, const View& out) const override {
    const kernels::ImageShape image = AsImages(in[0]->dims);
    run_(context, *in[0], image, *sliding_.Place(image), out);
  }

 private:
  std::string kind_;
  Sliding sliding_;
  Operator run_;
};

class Alias final : public Step {
 public:
  Alias(const Node& node, std::vector<Tensor> others) : node_(node), others_(std::move(others)) {}
  std::string kind() const override { return "reshape"; }

  std::optional<Dims> Infer(Views in) const override {
    std::vector<Tensor> operands = {Tensor::Uninitialized(inputs[0].dtype(), in[0]->dims)};
    operands.append_range(others_);
    const absl::StatusOr<std::vector<Tensor>> results = Evaluate(node_, operands);
    if (!results.ok()) return std::nullopt;
    return results->front().dims();
  }
  bool IsAlias() const override { return true; }
  void Run(Context&, Views, const View&) const override {}

 private:
  const Node& node_;
  std::vector<Tensor> others_;
};

}  // namespace

std::optional<kernels::Matrices> Reduction::Split(const Dims& dims) const {
  const auto rank = static_cast<int64_t>(dims.size());
  const Ints sorted = SortedAxes(axes, rank);
  const auto apart = [](int64_t a, int64_t b) { return b != a + 1; };
  if (sorted.empty() || sorted.front() < 0 || sorted.back() >= rank ||
      std::adjacent_find(sorted.begin(), sorted.end(), apart) != sorted.end()) {
    return std::nullopt;
  }
  kernels::Matrices shape;
  for (int64_t i = 0; i < rank; ++i)
    (i < sorted.front() ? shape.groups : i > sorted.back() ? shape.columns : shape.rows) *= dims[i];
  return shape;
}

Dims Reduction::Reduce(const Dims& dims) const {
  const Ints sorted = SortedAxes(axes, static_cast<int64_t>(dims.size()));
  Dims result(dims.begin(), dims.begin() + sorted.front());
  if (keep_dims) result.insert(result.end(), sorted.size(), 1);
  result.insert(result.end(), dims.begin() + sorted.back() + 1, dims.end());
  return result;
}

void TableStep::Run(Context& context, Views in, const View& out) const {
  kernels::MapCodes(context, in[0]->data, out.size(), 1, &table_, out.data, 1);
}

StepPtr NewQuantize(Tensor factors, CodeRange range) { return std::make_unique<Quantize>(std::move(factors), range); }

StepPtr NewQuantizeByPeaks(float limit, CodeRange range) { return std::make_unique<QuantizeByPeaks>(limit, range); }

StepPtr NewPeaks(Reduction reduction, bool magnitude, float floor) {
  return std::make_unique<Peaks>(std::move(reduction), magnitude, floor);
}

StepPtr NewDequantize(CodeScale scale) { return std::make_unique<Dequantize>(scale); }

StepPtr NewBinary(CodeScale a, CodeScale b, std::optional<float> product_factor, CodeRange range) {
  return std::make_unique<Binary>(a, b, product_factor, range);
}

StepPtr NewSum(Reduction reduction, int zero_point, Tensor factors, CodeRange range) {
  return std::make_unique<Sum>(std::move(reduction), zero_point, std::move(factors), range);
}

StepPtr NewConcat(int64_t axis, std::vector<std::optional<kernels::CodeTable>> tables) {
  return std::make_unique<Concat>(axis, std::move(tables));
}

StepPtr NewMaxPool(Sliding sliding, uint8_t pad_code) {
  return std::make_unique<WindowStep>("max pool", sliding,
                                      [=](Context& context, auto& in, auto& image, auto& window, auto& out) {
                                        kernels::MaxPool(context, in.data, image, window, pad_code, out.data);
                                      });
}

StepPtr NewFloatMaxPool(Sliding sliding, float pad_value) {
  return std::make_unique<WindowStep>("float max pool", sliding,
                                      [=](Context& context, auto& in, auto& image, auto& window, auto& out) {
                                        kernels::MaxPool(context, in.floats(), image, window, pad_value, out.floats());
                                      });
}

StepPtr NewFloatAveragePool(Sliding sliding) {
  return std::make_unique<WindowStep>("float average pool", sliding,
                                      [](Context& context, auto& in, auto& image, auto& window, auto& out) {
                                        kernels::AveragePool(context, in.floats(), image, window, out.floats());
                                      });
}

StepPtr NewFloatMean(Reduction reduction) { return std::make_unique<FloatMean>(std::move(reduction)); }

StepPtr NewSoftmax() { return std::make_unique<Softmax>(); }

StepPtr NewFloatMatMul(bool transpose_second) { return std::make_unique<FloatMatMul>(transpose_second); }

StepPtr NewPad(Margins margins, uint8_t pad_code) {
  return std::make_unique<WindowStep>("pad", Sliding{.margins = margins},
                                      [=](Context& context, auto& in, auto& image, auto& window, auto& out) {
                                        kernels::PadImages(context, in.data, image, window, pad_code, out.data);
                                      });
}

StepPtr NewAlias(const Node& node, std::vector<Tensor> others) {
  return std::make_unique<Alias>(node, std::move(others));
}

}  // namespace quantize::fused
