#include "absl/strings/str_cat.h"
#include "cli/manual.h"

namespace quantize::cli {
namespace {

constexpr std::pair<absl::string_view, absl::string_view> kExamples[] = {
    {"", R"(
  quantize --in train.pbtxt --out int8.pb
  quantize --in saved_model/ --out int8.tflite --calibration samples.npy
  quantize --in frozen.pb --out int8.onnx --calibration photos/ --resize 256 --crop 224
  quantize --config export.toml --out int8.pb

`quantize COMMAND --help` describes a command.
Exit status: 0 done, 1 the graphs differ, 2 bad usage or input, 3 verification failed.)"},
    {"qat", R"(
  quantize qat --in train.pbtxt --out qat/
  quantize qat --in model.ckpt.meta --out qat/ --calibration samples.npy --quant-delay 2000)"},
    {"run", R"(
  quantize run --in int8.pb --data samples.npy --out results.npz)"},
    {"verify", R"(
  quantize verify --in train.pbtxt --against int8.pb --data samples.npy --labels labels.npy)"},
    {"bench", R"(
  quantize bench --in int8.pb --threads 1 --profile)"},
    {"diff", R"(
  quantize diff golden.pb int8.pb
  quantize diff old.tflite new.tflite --rtol 1e-5 --ignore-names

Exit status: 0 the same, 1 different, 2 bad usage or input.)"},
    {"inspect", R"(
  quantize inspect --in saved_model/
  quantize inspect --in int8.pb --graph > golden.txt)"},
    {"transform", R"(
  quantize transform --in train.pbtxt --out float.pb --passes 'to_inference fold_batch_norm'
  quantize transform --in_graph=in.pb --out_graph=out.pb --inputs=Mul --outputs=softmax \
      --transforms='strip_unused_nodes fold_constants(ignore_errors=true) quantize_weights')"},
    {"report", R"(
  quantize report --in report.json --out report.html)"},
    {"completion", R"(
  source <(quantize completion bash)
  quantize completion zsh > "${fpath[1]}/_quantize"
  quantize completion fish > ~/.config/fish/completions/quantize.fish)"},
};

}  // namespace

std::string ExamplesOf(absl::string_view command) {
  for (const auto& [name, examples] : kExamples) {
    if (name == command) return absl::StrCat("Examples:", examples);
  }
  return "";
}

}  // namespace quantize::cli
