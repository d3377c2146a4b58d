#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <iterator>

#include "cli/command.hpp"
#include "cli/output.hpp"
#include "cli/relay.hpp"
#include "cli/transfer_report.hpp"
#include "cli/tree/tree_copy.hpp"
#include "cli/values.hpp"

namespace headrace::cli {
namespace {

constexpr unsigned kMostCopyJobs = 256;
constexpr const char* kCopyDetails =
    R"(SRC is a file or a block device. DST is a file, or a folder to put the copy in. It appears
only when it is whole and synced: until then, and after any failure, an old DST is as it was.
Holes stay holes. A copy takes at most 128 MiB of the device's memory, whatever its size.

Either side may be s3://BUCKET/KEY, or a presigned or plain https:// URL. Such a copy takes up
to 512 MiB, and uses the usual AWS settings: AWS_ENDPOINT_URL, AWS_PROFILE, AWS_ACCESS_KEY_ID.
An s3:// source is held to its checksum, and an s3:// copy of it gets its metadata.

With -r or several sources, DST is a folder or an s3:// prefix, and --device auto is the host.
SRC/ stands for what is in a folder, and SRC for the folder itself. Links in it are followed.
A file whose bytes are in DST already is skipped, so running a copy again resumes it. Nothing
is deleted. A file that fails does not stop the others, and makes the exit status 1.

The last --include or --exclude that matches a path decides. Other paths are copied, unless
the first is an --include. A pattern with no slash matches a file or a folder at any depth.

Examples:
  headrace copy model.safetensors /mnt/nvme/
  headrace copy -r --exclude original/ Llama-3.1-8B/ s3://models/llama/
  headrace copy -r --include '*.json' --dry-run s3://models/llama/ /mnt/nvme/llama/
  headrace copy --device cuda:1 --cache bypass --sha256 /dev/nvme0n1p2 partition.img
)";

/// One try at a copy.
class CopyAttempt {
 public:
  /// Borrows its arguments. `earlier_tries` is counted among the retries.
  CopyAttempt(const Input& input, const Output& output, const Target& target, Console& console, uint64_t earlier_tries)
      : input_(input), output_(output), target_(target), console_(console), earlier_tries_(earlier_tries) {}

  /// Copies, publishes and reports. Nothing is in flight when it returns.
  Status run(const BufferRing& ring, bool wants_digest) const {
    const auto memory = target_.allocate(ring.memory_bytes(input_.size_bytes));
    if (!memory) return memory.error();
    Progress progress(console_, "copying " + input_.name.printable(), input_.size_bytes);
    const auto relayed = relay_whole(target_, input_, output_.file, ring, *memory, wants_digest, progress);
    if (!relayed) return relayed.error();
    if (Status published = output_.publish(console_); !published) return published;
    report(*relayed, progress.seconds());
    return {};
  }

 private:
  void report(const Relayed& relayed, double seconds) const {
    const auto& [read, written, verified, sha256] = relayed;
    console_.heading(fmt::format("{} -> {}", input_.name, output_.name));
    Report report(console_, target_, {{"source", input_.name.printable()}, {"destination", output_.name.printable()}});
    report.add_totals(input_.size_bytes, seconds);
    report.add_holes(input_.size_bytes - read.bytes());
    report.add_legs("read", "read_legs", read);
    report.add_legs("write", "write_legs", written);
    if (verified) {
      report.add_verified(*verified);
      report.add_retries(earlier_tries_ + read.retries() + written.retries());
    }
    report.add_peer_note(input_.file, read, "read_no_peer_reason");
    report.add_peer_note(output_.file, written, "write_no_peer_reason");
    report.add_queue_note();
    report.add_sha256(sha256);
    console_.conclude(true, report.take_members());
  }

  const Input& input_;
  const Output& output_;
  const Target& target_;
  Console& console_;
  uint64_t earlier_tries_;
};

class Copy final : public Command {
 public:
  Usage usage() override {
    return {.name = "copy",
            .summary = "Copy files, folders or S3 objects through GPU or host memory",
            .operands = "SRC... DST",
            .min_operands = 2,
            .max_operands = Usage::kAny,
            .options = options(),
            .details = kCopyDetails};
  }

  Result<int> run(std::span<const std::string> operands, Console& console) override {
    if (operands.size() == 2 && !tree_.recursive) return copy_one(Url(operands[0]), Url(operands[1]), console);
    // Nothing stays in the memory, so a GPU would only add its start and two crossings of the bus.
    flags_.device = flags_.device.value_or(Device::cpu());
    const auto target = Target::choose(flags_);
    if (!target) return target.error();
    if (operands.back().empty()) return Error{Errc::invalid_argument, "DST cannot be empty"};
    tree_.sources = operands.first(operands.size() - 1);
    tree_.destination = Url(operands.back());
    tree_.wants_digest = flags_.sha256;
    return copy_tree(tree_, *target, console) ? kExitSuccess : kExitFailure;
  }

 private:
  std::vector<Option> options() {
    std::vector<Option> options = {
        flag("-r,--recursive", "Copy folders and s3:// prefixes, with all that is in them", tree_.recursive)};
    std::ranges::move(tree_.filter_options(), std::back_inserter(options));
    options.push_back(flag("--dry-run", "Tell what would be copied, and change nothing", tree_.dry_run));
    options.push_back({"--jobs", "N", fmt::format("How many files to copy at once (default: {})", tree_.jobs),
                       store(tree_.jobs, count_up_to(kMostCopyJobs))});
    std::ranges::move(flags_.options(), std::back_inserter(options));
    return options;
  }

  Result<int> copy_one(const Url& source, const Url& operand, Console& console) const {
    if (is_folder(source)) return folder_needs_flag(source);
    for (uint64_t earlier_tries = 0;; ++earlier_tries) {
      const auto input = Input::open(source);
      if (!input) return input.error();
      const auto destination = Output::resolve(*input, operand);
      if (!destination) return destination.error();
      const bool excluded = !tree_.filter.selects(std::filesystem::path(source.printable()).filename());
      if (excluded || tree_.dry_run) return report_no_copy(*input, *destination, excluded, console);
      const auto target = Target::choose(flags_);
      if (!target) return target.error();
      const auto output = Output::create(*input, *destination);
      if (!output) return output.error();
      const auto ring = BufferRing::between(*input, output->file);
      if (!ring) return ring.error();

      const Status copied = CopyAttempt(*input, *output, *target, console, earlier_tries).run(*ring, flags_.sha256);
      if (copied) return kExitSuccess;
      const Error cause = output->draft->abandon(copied.error());
      if (!ring->may_mend(*input, cause) || earlier_tries > 0) return cause;
    }
  }

  static int report_no_copy(const Input& input, const Url& destination, bool excluded, Console& console) {
    console.line(excluded ? fmt::format("{} is excluded", input.name)
                          : fmt::format("would copy {} -> {}", input.name, destination));
    console.conclude(true, {{"source", input.name.printable()},
                            {"destination", destination.printable()},
                            {"outcome", excluded ? "excluded" : "would_copy"},
                            {"bytes", input.size_bytes}});
    return kExitSuccess;
  }

  TransferFlags flags_;
  TreeCopyRequest tree_;
};

}  // namespace

std::unique_ptr<Command> make_copy() { return std::make_unique<Copy>(); }

}  // namespace headrace::cli
