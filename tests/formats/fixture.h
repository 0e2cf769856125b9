#pragma once

#include <cstdlib>
#include <filesystem>
#include <numeric>

#include "rewriter/formats/files.h"
#include "rewriter/graph/tensor.h"
#include "tests/support/status_matchers.h"

namespace quantize {

// Written by record_testdata.py.
inline const std::filesystem::path kTestData = QUANTIZE_FORMATS_TESTDATA;

// 0, 1, 2, ...
inline Tensor Counting(Dims dims) {
  Tensor tensor(DType::kFloat, std::move(dims));
  std::iota(tensor.mutable_floats().begin(), tensor.mutable_floats().end(), 0.0F);
  return tensor;
}

// Gives each test a folder of its own.
class FolderTest : public testing::Test {
 protected:
  FolderTest() {
    std::string pattern = testing::TempDir() + "größe test XXXXXX";
    folder_ = mkdtemp(pattern.data());
  }
  ~FolderTest() override { std::filesystem::remove_all(folder_); }

  std::filesystem::path Put(const std::string& name, absl::string_view bytes) {
    std::filesystem::create_directories((folder_ / name).parent_path());
    EXPECT_OK(WriteFile(folder_ / name, bytes));
    return folder_ / name;
  }

  std::filesystem::path folder_;
};

}  // namespace quantize
