#pragma once

#include <cstdint>

namespace quantize::kernels {

// Images are NHWC. A matrix is `batch` images of one pixel.
struct ImageShape {
  int64_t batch = 1, height = 1, width = 1, channels = 1;

  int64_t pixels() const { return batch * height * width; }
  int64_t elements() const { return pixels() * channels; }
};

// A sliding window along one axis.
struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  int64_t extent() const { return (size - 1) * dilation + 1; }
  // The input positions, padding included, that `outputs` consecutive windows cover.
  int64_t Span(int64_t outputs) const { return (outputs - 1) * stride + extent(); }
  int64_t Outputs(int64_t inputs) const {
    const int64_t room = inputs + pad_before + pad_after - extent();
    return room < 0 ? 0 : room / stride + 1;
  }
};

struct Window {
  WindowAxis rows, columns;

  ImageShape OutputShape(const ImageShape& input, int64_t channels) const {
    return {input.batch, rows.Outputs(input.height), columns.Outputs(input.width), channels};
  }
};

// `count` consecutive positions from `first`, divided into those before, inside and after an axis of `size`.
struct Overlap {
  Overlap(int64_t first, int64_t count, int64_t size) {
    const auto clamp = [](int64_t x, int64_t high) { return x < 0 ? 0 : x > high ? high : x; };
    start = clamp(first, size);
    before = clamp(-first, count);
    inside = clamp(first + count, size) - start;
    after = count - before - inside;
  }

  int64_t start, before, inside, after;
};

}  // namespace quantize::kernels
