#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "cli/commands.h"
#include "cli/parser.h"

namespace quantize::cli {
namespace {

using Strings = std::vector<std::string>;

// A repeatable NAME=VALUE flag. `take` returns whether it understood the value.
void AddAssignments(CLI::App& app, const std::string& flag, const std::string& form, const std::string& help,
                    const std::function<bool(const std::string& name, const std::string& value)>& take) {
  const auto take_all = [=](const Strings& assignments) {
    for (const std::string& text : assignments) {
      const size_t equals = text.find('=');
      if (equals == std::string::npos || !take(text.substr(0, equals), text.substr(equals + 1))) {
        throw CLI::ValidationError(flag, "'" + text + "' is not of the form " + form);
      }
    }
  };
  app.add_option_function<Strings>(flag, take_all, help)->type_name(form);
}

template <class T>
bool ParseNumbers(const std::string& text, absl::string_view separators, std::vector<T>& numbers) {
  for (const absl::string_view word : absl::StrSplit(text, absl::ByAnyChar(separators), absl::SkipEmpty())) {
    if (!CLI::detail::lexical_cast(std::string(word), numbers.emplace_back())) return false;
  }
  return true;
}

template <class T, class Choice = T>
CLI::Option* AddChoice(CLI::App& app, const std::string& flag, Choice& choice, const std::map<std::string, T>& names,
                       const std::string& help) {
  const auto take = [&choice, names](const std::string& name) { choice = names.at(name); };
  return app.add_option_function<std::string>(flag, take, help)->check(CLI::IsMember(names));
}

void AddSize(CLI::App& app, const std::string& flag, std::optional<Preprocessing::Size>& size, bool one_is_square,
             const std::string& help) {
  const auto take = [=, &size](const std::string& text) {
    std::vector<int> sides;
    if (!ParseNumbers(text, "x,", sides) || sides.empty() || sides.size() > 2 || sides.front() < 1 ||
        sides.back() < 1) {
      throw CLI::ValidationError(flag, "'" + text + "' is not a size such as 224 or 224x224");
    }
    size = {sides.front(), sides.size() == 2 || one_is_square ? sides.back() : 0};
  };
  app.add_option_function<std::string>(flag, take, help)->type_name("HxW");
}

void AddModelFlags(CLI::App& app, Arguments& arguments) {
  InferenceOptions& inference = arguments.options.inference;
  app.option_defaults()->group("Model");
  app.add_option("--in", arguments.in, "A GraphDef or MetaGraphDef, text or binary, or a SavedModel")
      ->type_name("MODEL");
  app.add_option("--checkpoint", inference.checkpoint, "Prefix or folder of the weights; by default beside the model")
      ->type_name("PATH");
  app.add_flag("--use-ema", inference.use_ema, "Take the variables' exponential moving averages");
  app.add_flag("--random-weights", inference.random_weights,
               "Evaluate the initializers instead of reading a checkpoint");
  app.add_option("--signature", inference.signature, "The SavedModel signature to take");
  app.add_option("--inputs", inference.inputs, "Where data enters; found by default")->delimiter(',');
  app.add_option("--outputs", inference.outputs, "What to compute; found by default")->delimiter(',');
  AddAssignments(app, "--input-shape", "NAME=1,224,224,3", "Fix an input's shape; -1 leaves an axis as it is",
                 [&](const std::string& name, const std::string& value) {
                   Dims& dims = inference.input_shapes[name] = {};
                   return ParseNumbers(value, ",x", dims) &&
                          std::all_of(dims.begin(), dims.end(), [](int64_t dim) { return dim >= -1; });
                 });
  AddAssignments(
      app, "--set", "NAME=VALUE", "Fix a placeholder, variable or constant",
      [&](const std::string& name, const std::string& value) { return !(inference.set_values[name] = value).empty(); });
}

void AddRunFlags(CLI::App& app, Arguments& arguments) {
  RunSettings& run = arguments.options.fit.run;
  app.option_defaults()->group("Execution");
  app.add_option("--threads", run.threads, "By default, one per core")->check(CLI::Range(1, 1024));
  app.add_option("--isa", run.isa, "Force the kernels' instruction set, such as scalar or avx2")
      ->envname("QUANTIZE_ISA");
}

void AddImageFlags(CLI::App& app, Arguments& arguments) {
  Preprocessing& images = arguments.preprocessing;
  app.option_defaults()->group("Image files");
  AddSize(app, "--resize", images.resize, false, "Resize to HxW, or the shorter side to one number");
  AddSize(app, "--crop", images.crop, true, "Then crop the centre");
  app.add_flag("--bgr", images.bgr, "Order the channels blue, green, red");
  app.add_option("--mean", images.mean, "Subtract this from the pixels (0..255); one value, or one per channel")
      ->delimiter(',');
  app.add_option("--scale", images.scale, "Then multiply by this")->delimiter(',');
}

void AddFitFlags(CLI::App& app, Arguments& arguments) {
  FitOptions& fit = arguments.options.fit;
  app.option_defaults()->group("Quantization");
  app.add_option("--calibration", arguments.calibration, "Samples: .npy, .npz or a folder")->type_name("DATA");
  app.add_option("--ranges", arguments.ranges, "Pin the ranges in this file")->type_name("FILE");
  app.add_option("--weight-bits", fit.weight_bits, "8 by default")->check(CLI::Range(2, 8));
  AddChoice<Effort>(app, "--effort", fit.effort,
                    {{"fast", Effort::kFast}, {"default", Effort::kDefault}, {"best", Effort::kBest}},
                    "How hard to work on accuracy");
  AddChoice<RangeMethod>(app, "--range-method", fit.range_method,
                         {{"minmax", RangeMethod::kMinMax},
                          {"mse", RangeMethod::kMse},
                          {"percentile", RangeMethod::kPercentile},
                          {"entropy", RangeMethod::kEntropy}},
                         "How samples become ranges; by default, whichever of minmax and mse verifies better");
  const auto leave_out = [&fit](const Strings& names) {
    for (const std::string& name : names) fit.without.insert(RefinementNames().at(name));
  };
  app.add_option_function<Strings>("--without", leave_out, "Leave out refinements")
      ->delimiter(',')
      ->check(CLI::IsMember(RefinementNames()));
}

void AddVerificationFlags(CLI::App& app, Arguments& arguments, const std::string& data_flag) {
  QuantizeOptions& options = arguments.options;
  app.option_defaults()->group("Verification");
  app.add_option(data_flag, arguments.data, "Samples to verify on")->type_name("DATA");
  app.add_option("--labels", arguments.labels, "Their classes, as .npy or one number per line")->type_name("LABELS");
  AddAssignments(app, "--input-range", "NAME=MIN,MAX", "The values that an input takes, when there are no samples",
                 [&](const std::string& name, const std::string& value) {
                   std::vector<float> bounds;
                   if (!ParseNumbers(value, ",", bounds) || bounds.size() != 2) return false;
                   options.input_ranges[name] = {bounds[0], bounds[1]};
                   return true;
                 });
  app.add_option("--min-sqnr", options.min_sqnr_db, "Fail below this signal-to-noise ratio; 12 by default")
      ->type_name("DB");
  app.add_option("--max-top1-loss", options.max_top1_loss, "With labels, fail beyond this; 1 by default")
      ->type_name("POINTS");
}

void AddConvertFlags(CLI::App& app, Arguments& arguments) {
  QuantizeOptions& options = arguments.options;
  app.add_option("--out", arguments.out, "The file to write: .pb, .pbtxt, .tflite or .onnx")->type_name("FILE");
  AddChoice(app, "--target", arguments.target, TargetNames(), "What to write; by default, by the extension of --out");
  app.add_flag("--integer-io", options.write.integer_io, "tflite, onnx: take and give codes instead of floats");
  app.add_flag("--expand-hard-swish", options.write.expand_hard_swish,
               "tflite: write hard-swish as ADD and MUL, which XNNPACK runs");
  app.add_flag("--signed-weights", options.write.signed_weights,
               "onnx: int8 weights, for x86 CPUs with VNNI and for ARM");
  app.add_option("--report", arguments.reports, "Write a page (.html) or data (.json) on each layer's error")
      ->type_name("FILE")
      ->allow_extra_args(false);
  AddModelFlags(app, arguments);
  AddFitFlags(app, arguments);
  app.add_option("--save-ranges", arguments.save_ranges, "Write the chosen ranges, to edit or reuse")
      ->type_name("FILE");
  app.add_option("--keep-float", options.keep_float, "Keep the nodes with these names in float")->type_name("GLOB");
  app.add_flag("--all-integer", options.all_integer, "Never keep a layer in float for accuracy's sake");
  AddVerificationFlags(app, arguments, "--validation");
  AddImageFlags(app, arguments);
  AddRunFlags(app, arguments);
}

void AddQatFlags(CLI::App& app, Arguments& arguments) {
  QatOptions& qat = arguments.qat;
  app.add_option("--out", arguments.out, "The folder to write the graph and its checkpoint to")->type_name("DIR");
  app.option_defaults()->group("Training");
  app.add_option("--calibration", arguments.calibration, "Samples that the ranges start from")->type_name("DATA");
  app.add_option("--weight-bits", qat.weight_bits, "8 by default")->check(CLI::Range(2, 8));
  std::map<std::string, Target> targets = TargetNames();
  std::erase_if(targets, [](const auto& target) {
    return target.second == Target::kFakeQuant || target.second == Target::kFloat;
  });
  AddChoice(app, "--target", qat.target, targets, "What the model will be exported to; eightbit by default");
  app.add_option("--quant-delay", qat.quant_delay, "Train in float for this many steps first")->type_name("STEPS");
  app.add_option_function<int64_t>(
         "--freeze-bn-delay", [&qat](int64_t steps) { qat.freeze_bn_delay = steps; },
         "Freeze BatchNorm's statistics after this many steps")
      ->type_name("STEPS");
  app.add_option("--include", qat.include, "Quantize only the layers with these names")->type_name("GLOB");
  app.add_option("--keep-float", qat.keep_float, "Keep the nodes with these names in float")->type_name("GLOB");
  AddModelFlags(app, arguments);
  AddImageFlags(app, arguments);
  AddRunFlags(app, arguments);
}

void AddRunCommandFlags(CLI::App& app, Arguments& arguments) {
  app.add_option("--data", arguments.data, "Samples: .npy, .npz or a folder")->type_name("DATA");
  app.add_option("--out", arguments.out, "The .npz file to write, with an array for each output")->type_name("FILE");
  app.add_flag("--reference", arguments.reference, "Run op by op on the reference executor");
  AddModelFlags(app, arguments);
  AddImageFlags(app, arguments);
  AddRunFlags(app, arguments);
}

void AddVerifyFlags(CLI::App& app, Arguments& arguments) {
  app.add_option("--against", arguments.against, "The quantized graph")->type_name("MODEL")->required();
  AddModelFlags(app, arguments);
  AddVerificationFlags(app, arguments, "--data");
  AddImageFlags(app, arguments);
  AddRunFlags(app, arguments);
}

void AddBenchFlags(CLI::App& app, Arguments& arguments) {
  app.add_option("--batch", arguments.batch, "Samples per run; 1 by default")->check(CLI::Range(1, 1 << 20));
  app.add_option("--seconds", arguments.seconds, "How long to keep running; 1 by default")
      ->check(CLI::NonNegativeNumber);
  app.add_flag("--profile", arguments.profile, "Time each step");
  app.add_flag("--reference", arguments.reference, "Time the reference executor");
  app.add_flag("--json", arguments.json, "Print JSON");
  AddModelFlags(app, arguments);
  AddRunFlags(app, arguments);
}

void AddDiffFlags(CLI::App& app, Arguments& arguments) {
  DiffOptions& diff = arguments.diff;
  app.add_option("BEFORE", arguments.in, "A model of any format, or a listing (.txt)")->type_name("MODEL")->required();
  app.add_option("AFTER", arguments.against, "The one to compare with it")->type_name("MODEL")->required();
  AddChoice<std::optional<bool>>(app, "--color", arguments.color,
                                 {{"auto", std::nullopt}, {"always", true}, {"never", false}},
                                 "By default, on a terminal");
  app.option_defaults()->group("Comparison");
  app.add_option("--atol", diff.atol, "Reals may differ by this much")->check(CLI::NonNegativeNumber);
  app.add_option("--rtol", diff.rtol, "And by this share of their size in BEFORE")->check(CLI::NonNegativeNumber);
  app.add_option("--code-tolerance", diff.code_tolerance, "Eight-bit and quantized values may differ by this much")
      ->check(CLI::NonNegativeNumber);
  app.add_flag("--ignore-names", diff.ignore_names, "Only the names of inputs and outputs count");
  app.add_option("--ignore-attr", diff.ignore_attributes, "Leave out these attributes; `device` is one")
      ->type_name("GLOB")
      ->allow_extra_args(false);
  app.add_flag("--strict", diff.strict, "Spelled-out defaults and recorded shapes count too");
}

void AddInspectFlags(CLI::App& app, Arguments& arguments) {
  CLI::Option* json = app.add_flag("--json", arguments.json, "Print JSON");
  app.add_flag("--graph", arguments.graph, "Print every node")->excludes(json);
  AddModelFlags(app, arguments);
}

void AddTransformFlags(CLI::App& app, Arguments& arguments) {
  app.add_option("--out", arguments.out, "The graph to write: .pb, or .pbtxt for text")->type_name("FILE");
  CLI::Option* passes =
      app.add_option("--passes", arguments.passes, "Pass names, separated by spaces; none copies the graph");
  app.add_flag("--list", arguments.list, "List the passes and the transforms");
  app.option_defaults()->group("In place of transform_graph");
  CLI::Option* transforms =
      app.add_option_function<std::string>(
             "--transforms", [&arguments](const std::string& text) { arguments.transforms = text; },
             "That tool's transforms, with their arguments")
          ->excludes(passes);
  app.add_option("--in_graph", arguments.in, "The graph to read")->type_name("MODEL")->needs(transforms);
  app.add_option("--out_graph", arguments.out, "The graph to write")->type_name("FILE")->needs(transforms);
  app.add_flag("--output_as_text", arguments.output_as_text, "Write text; else binary, whatever the name")
      ->needs(transforms);
  AddModelFlags(app, arguments);
  AddFitFlags(app, arguments);
  AddImageFlags(app, arguments);
  AddRunFlags(app, arguments);
}

void AddReportFlags(CLI::App& app, Arguments& arguments) {
  app.add_option("--in", arguments.in, "A report that --report wrote as .json")->type_name("FILE");
  app.add_option("--out", arguments.out, "The page to write: .html")->type_name("FILE");
}

struct Subcommand {
  const char* name;
  const char* summary;
  void (*add_flags)(CLI::App&, Arguments&);
  Command command;
};

constexpr Subcommand kSubcommands[] = {
    {"qat", "Rewrite a training graph for quantization-aware training", AddQatFlags, QatCommand},
    {"run", "Compute a model's outputs for samples", AddRunCommandFlags, RunCommand},
    {"verify", "Compare a quantized graph with its float source", AddVerifyFlags, VerifyCommand},
    {"bench", "Time a model", AddBenchFlags, BenchCommand},
    {"diff", "Compare two models by structure", AddDiffFlags, DiffCommand},
    {"inspect", "Describe a model", AddInspectFlags, InspectCommand},
    {"report", "Turn a stored JSON report into a page", AddReportFlags, ReportCommand},
    {"transform", "Run chosen passes, or the transforms of transform_graph", AddTransformFlags, TransformCommand},
};

}  // namespace

void AddFlagsOf(const std::string& command, CLI::App& app, Arguments& arguments) {
  if (command.empty()) AddConvertFlags(app, arguments);
  for (const Subcommand& subcommand : kSubcommands) {
    if (command == subcommand.name) subcommand.add_flags(app, arguments);
  }
}

Invocation ParseCommandLine(int argc, const char* const* argv) {
  Invocation invocation{.command = ConvertCommand};
  CLI::App app("Turns a TensorFlow graph into a verified eight-bit model.", "quantize");
  app.set_version_flag("--version", "quantize " QUANTIZE_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(42);
  for (const Subcommand& subcommand : kSubcommands) {
    CLI::App& parser = *app.add_subcommand(subcommand.name, subcommand.summary);
    AddCommonFlags(parser, invocation.arguments);
    subcommand.add_flags(parser, invocation.arguments);
    parser.callback([&] { invocation.command = subcommand.command; });
  }
  AddCompletionCommand(app, invocation);
  AddCommonFlags(app, invocation.arguments);
  AddConvertFlags(app, invocation.arguments);
  Parse(app, {argv + std::min(argc, 1), argv + argc}, invocation);
  return invocation;
}

}  // namespace quantize::cli
