#pragma once

#include <array>
#include <random>
#include <vector>

#include "rewriter/graph/attr.h"

namespace quantize {

// Spoils one input or attribute of a node.
class Spoiler {
 public:
  explicit Spoiler(std::vector<Tensor> spares, uint32_t seed = std::mt19937::default_seed)
      : spares_(std::move(spares)), engine_(seed) {}

  void Spoil(Attrs& attrs, std::vector<Tensor>& inputs) {
    if (Below(4) == 0 && !attrs.empty()) {
      const auto attr = std::next(attrs.begin(), Below(attrs.size()));
      if (Below(3) == 0) {
        attrs.erase(attr);
      } else {
        SpoilAttr(attr->second);
      }
    } else if (Below(20) == 0 || inputs.empty()) {
      inputs.resize(Below(inputs.size() + 2), spares_[Below(spares_.size())]);
    } else {
      Tensor& input = inputs[Below(inputs.size())];
      input = Spoiled(input);
    }
  }

  int64_t Below(size_t limit) { return static_cast<int64_t>(engine_() % limit); }

  int64_t OddNumber() {
    constexpr std::array<int64_t, 9> kNumbers = {0, -1, -2, 1, 2, 3, 7, INT64_MAX, INT64_MIN};
    return kNumbers[Below(kNumbers.size())];
  }

  void SpoilAttr(Attr& attr) {
    if (auto* number = std::get_if<int64_t>(&attr)) *number = OddNumber();
    if (auto* real = std::get_if<float>(&attr)) *real = static_cast<float>(OddNumber());
    if (auto* flag = std::get_if<bool>(&attr)) *flag = !*flag;
    if (auto* dtype = std::get_if<DType>(&attr)) *dtype = static_cast<DType>(Below(25));
    if (auto* text = std::get_if<std::string>(&attr); text != nullptr && !text->empty())
      text->erase(Below(text->size()), 1);
    if (auto* tensor = std::get_if<Tensor>(&attr)) *tensor = Spoiled(*tensor);
    if (auto* shape = std::get_if<Shape>(&attr))
      *shape = Below(4) == 0 ? Shape() : Shape(SpoiledDims(shape->dims(), -1));
    if (auto* list = std::get_if<Ints>(&attr); list != nullptr && !list->empty())
      (*list)[Below(list->size())] = OddNumber();
  }

  Tensor Spoiled(const Tensor& input) {
    if (Below(4) == 0 || SizeOf(input.dtype()) == 0) return spares_[Below(spares_.size())];
    if (Below(2) == 0 && input.size() > 0) {
      Tensor values = input.CastTo(DType::kInt64).Clone();
      values.mutable_data<int64_t>()[Below(values.size())] = OddNumber();
      return values.CastTo(input.dtype());
    }
    return Tensor(input.dtype(), SpoiledDims(input.dims(), 0));
  }

 private:
  Dims SpoiledDims(Dims dims, int64_t least) {
    if (dims.empty() || Below(3) == 0) dims.resize(Below(5) + 1, 1);
    dims[Below(dims.size())] = least + Below(4);
    return dims;
  }

  std::vector<Tensor> spares_;
  std::mt19937 engine_;
};

}  // namespace quantize
