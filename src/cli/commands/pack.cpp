#include <fmt/format.h>

#include <future>

#include "cli/command.hpp"
#include "cli/conversion.hpp"
#include "cli/output.hpp"
#include "cli/process.hpp"
#include "cli/progress.hpp"
#include "cli/transfer_report.hpp"
#include "cli/tree/tree_copy.hpp"

namespace headrace::cli {
namespace {

constexpr const char* kPackDetails =
    R"(Packing loses nothing, and takes bf16 weights to about 0.7 of their size. Every Headrace loader
reads a packed file as it is. Other safetensors readers refuse it, until it is unpacked.

SRC is a safetensors file, a folder, s3://BUCKET/KEY or s3://BUCKET/PREFIX/. What is in a folder
goes into DST under the same names: each *.safetensors packed, and all else as it is. Links in
it are followed. SRC is never changed, so DST may not be SRC or lie inside it.

Each file appears only when it is whole and synced. One that fails does not stop the others, and
makes the exit status 1. Every device gives the same bytes.

Examples:
  headrace pack model.safetensors packed.safetensors
  headrace pack --exclude original/ Llama-3.1-8B Llama-3.1-8B-packed
  headrace pack Llama-3.1-8B s3://models/llama/
)";

constexpr const char* kUnpackDetails =
    R"(Gives back the files that were packed, byte for byte, and verifies them on the way.

SRC is a packed file, a folder, s3://BUCKET/KEY or s3://BUCKET/PREFIX/. What is in a folder goes
into DST under the same names: each packed file unpacked, whatever its name, and all else as it
is. Links in it are followed. SRC is never changed, so DST may not be SRC or lie inside it.

Each file appears only when it is whole and synced. One that fails does not stop the others, and
makes the exit status 1.

Examples:
  headrace unpack packed.safetensors model.safetensors
  headrace unpack s3://models/llama/ /mnt/nvme/llama
)";

/// Both commands.
class Pack final : public Command {
 public:
  explicit Pack(Conversion::Kind kind) : kind_(kind) {}

  Usage usage() override {
    const bool packs = kind_ == Conversion::Kind::pack;
    std::vector<Option> options = tree_.filter_options();
    options.push_back(flags_.device_option());
    options.push_back(flags_.cache_option());
    return {.name = packs ? "pack" : "unpack",
            .summary = packs ? "Pack a safetensors model with no loss, so that it is smaller and loads faster"
                             : "Turn a packed model back into its original files",
            .operands = "SRC DST",
            .min_operands = 2,
            .max_operands = 2,
            .options = std::move(options),
            .details = packs ? kPackDetails : kUnpackDetails};
  }

  Result<int> run(std::span<const std::string> operands, Console& console) override {
    const Url source(operands[0]);
    const Url destination(operands[1]);
    if (operands[1].empty()) return Error{Errc::invalid_argument, "DST cannot be empty"};
    if (is_folder(source)) return convert_folder(source, destination, console);
    if (source.printable().ends_with(".index.json")) {
      return Error{Errc::invalid_argument, fmt::format("{} is a model's index; name the folder that it is in", source)};
    }
    const Result<Input> input = Input::open(source);
    if (input) return convert_file(*input, destination, console);
    // As for a load, "s3://models/llama" may be a prefix.
    const bool may_be_prefix = is_s3(source) && !source.printable().ends_with(".safetensors");
    if (may_be_prefix && input.error().code == Errc::not_found) return convert_folder(source, destination, console);
    return input.error();
  }

 private:
  /// A first allocation starts the GPU, so that one that cannot be used is one error, and its start is not timed.
  Result<Target> start_device() const {
    Result<Target> target = Target::choose(flags_);
    const Result<Memory> first = target ? target->allocate(1) : target.error();
    if (!first) return first.error();
    return target;
  }

  Result<int> convert_folder(const Url& source, const Url& destination, Console& console) {
    const Result<Target> target = start_device();
    if (!target) return target.error();
    const std::string contents = source.child("").text_with_secrets();
    tree_.sources = {&contents, 1};
    tree_.destination = destination;
    tree_.recursive = true;
    tree_.conversion = Conversion{kind_, *target};
    const Target host{.engine = target->engine, .options = target->options};  // For the files that are only copied.
    return copy_tree(tree_, host, console) ? kExitSuccess : kExitFailure;
  }

  Result<int> convert_file(const Input& input, const Url& operand, Console& console) const {
    const Result<Url> destination = Output::resolve(input, operand);
    const Result<Target> target = destination ? start_device() : destination.error();
    if (!target) return target.error();
    const Conversion conversion{kind_, *target};
    const std::string_view doing = kind_ == Conversion::Kind::pack ? "packing" : "unpacking";
    Progress progress(console, fmt::format("{} {}", doing, input.name), input.size_bytes);
    const Result<PackedSizes> sizes = run_watched(conversion, input.name, *destination, progress);
    if (!sizes) return sizes.error();

    console.heading(fmt::format("{} -> {}", input.name, *destination));
    Report report(console, *target, {{"source", input.name.printable()}, {"destination", destination->printable()}});
    report.add_packing(*sizes);
    report.add_totals(sizes->original_bytes, progress.seconds());
    console.conclude(true, report.take_members());
    return kExitSuccess;
  }

  /// On another thread, while this one draws the progress and looks out for a signal.
  static Result<PackedSizes> run_watched(const Conversion& conversion, const Url& source, const Url& destination,
                                         Progress& progress) {
    std::stop_source stop;
    std::atomic<uint64_t> done_bytes = 0;
    const auto count = [&](uint64_t bytes) {
      done_bytes += bytes;
      if (!keep_going()) stop.request_stop();  // DST might be replaced before the loop below looks again.
    };
    auto running =
        std::async(std::launch::async, [&] { return conversion.run(source, destination, stop.get_token(), count); });
    while (running.wait_for(kSignalCheckInterval) != std::future_status::ready) {
      if (!progress.update(done_bytes)) stop.request_stop();
    }
    return running.get();
  }

  const Conversion::Kind kind_;
  TransferFlags flags_;
  TreeCopyRequest tree_;
};

}  // namespace

std::unique_ptr<Command> make_pack() { return std::make_unique<Pack>(Conversion::Kind::pack); }
std::unique_ptr<Command> make_unpack() { return std::make_unique<Pack>(Conversion::Kind::unpack); }

}  // namespace headrace::cli
