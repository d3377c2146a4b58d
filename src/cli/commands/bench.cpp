#include <fmt/format.h>

#include <cstdlib>

#include "base/text.hpp"
#include "bench/gpu/gpu.hpp"
#include "bench/job/job_file.hpp"
#include "bench/race/rows.hpp"
#include "bench/work/failure.hpp"
#include "cli/bench_modes.hpp"
#include "cli/drop_in.hpp"
#include "cli/process.hpp"
#include "os/text_file.hpp"

namespace headrace::cli {
namespace {

constexpr const char* kBenchDetails =
    R"(It takes gdsio's flags and job files, and prints gdsio's result line on standard output.
Percentiles, CPU time, the route and the shares of the limits go to standard error.
Each -f or -D is a job: give -d, -n, -m, -w, -s and -o once for all jobs, or once for each.

Transfer types (-x):
  0 blocking        the library's blocking calls    4 cpu-cached-gpu  as 2, through the page cache
  1 cpu-only        pread or pwrite, host memory    5 stream          the library, on a CUDA stream
  2 cpu-gpu         as 1, and a copy to the GPU     6 batch           the library, in batches
  3 cpu-async-gpu   as 2, the copy in background    7 batch-stream    many streams at a time

Examples:
  headrace bench -f /mnt/nvme/test -d 0 -w 4 -s 1G -i 1M -x 0 -I 1 -V
  headrace bench -f /mnt/nvme/test -w 4 -T 10 --cache cached --against /usr/local/cuda/lib64/libcufile.so.0
  headrace bench -f s3://models/model.safetensors -w 16 -i 16M
  headrace bench rw-sample.gdsio
  headrace bench -f /mnt/nvme/test --sweep report.html
  headrace bench --table /mnt/nvme --drop-in --against /usr/local/cuda/lib64/libcufile.so.0

Exit status: 0 if all ran, whatever the speed; 1 after a failure or a wrong byte; 2 for a bad flag or job file.
)";

Result<bench::Plan> read_job_file(const std::string& path) {
  const auto text = os::read_text(path);
  if (!text) {
    Error error = text.error();
    if (error.system_error == 0) error.message += "; to test a data file, put -f before it";  // It was too long.
    return error;
  }
  auto plan = bench::parse_job_file(*text, secure_getenv);
  if (!plan) return within(path, plan.error());
  return plan;
}

class Bench final : public Command {
 public:
  Usage usage() override {
    return {.name = "bench",
            .summary = "Measure storage as gdsio does, race other libraries, and check the bytes",
            .operands = "[JOB_FILE]",
            .max_operands = 1,
            .options = flags_.options(),
            .details = kBenchDetails};
  }

  Result<int> run(std::span<const std::string> operands, Console& console) override {
    if (flags_.list_rows) return list_rows(console);
    const auto work = choose_work(operands, console);
    if (!work) {
      console.fail(work.error(), "see 'headrace bench --help'");
      return kExitUsage;
    }
    bench::stop_was_asked = [] { return stop_signal() != 0; };
    try {
      flags_.field.tuned = !flags_.no_tuned;
      if (flags_.drop_in) flags_.field.drop_in = bench::take(find_drop_in());
      return (*work)() ? kExitSuccess : kExitFailure;
    } catch (const bench::Interrupted&) {
      return keep_going().error();
    } catch (const std::system_error& failure) {
      return Error{Error::from_errno(failure.code().value(), "").code, failure.what(), failure.code().value()};
    } catch (const std::runtime_error& failure) {
      return Error{Errc::invalid_argument, failure.what()};
    }
  }

 private:
  static int list_rows(Console& console) {
    Json::Array rows;
    for (const bench::Row& row : bench::all_rows(kGiB, Device::cuda(0))) {
      console.line(fmt::format("{:20}{}", row.name, row.title));
      rows.emplace_back(Json::Object{{"name", row.name}, {"title", row.title}});
    }
    console.conclude(true, {{"rows", std::move(rows)}});
    return kExitSuccess;
  }

  Result<std::function<bool()>> choose_work(std::span<const std::string> operands, Console& console) const {
    if (Status fits = flags_.check_mode(!operands.empty()); !fits) return fits.error();
    if (flags_.table_folder.empty()) {
      auto plan = make_plan(operands);
      if (!plan) return plan.error();
      return [&, chosen = *std::move(plan)] { return run_plan(chosen, flags_, console); };
    }
    const uint64_t file_bytes = flags_.plan.empty() ? 2 * kGiB : *parse_size(flags_.plan.back().value);
    if (file_bytes > 512 * kGiB || file_bytes % kMiB != 0) {
      return Error{Errc::invalid_argument, "--table takes a size of whole MiB, from 1m to 512g"};
    }
    if (auto rows = select_rows(bench::all_rows(file_bytes, Device::cpu()), flags_.rows); !rows) return rows.error();
    return [&, file_bytes] { return run_table(flags_, file_bytes, console); };
  }

  Result<bench::Plan> make_plan(std::span<const std::string> operands) const {
    std::optional<bench::Plan> from_file;
    if (!operands.empty()) {
      auto read = read_job_file(operands.front());
      if (!read) return read;
      from_file = *std::move(read);
    }
    auto plan = apply_flags(flags_.plan, std::move(from_file));
    if (!plan) return plan;
    if (Status fits = check_plan(*plan); !fits) return fits.error();
    if (flags_.device && flags_.device->is_gpu()) {
      for (bench::Job& job : plan->jobs) job.gpu = flags_.device->index();
    }
    const bool names_library = flags_.drop_in || !flags_.field.rivals.empty() || !flags_.field.library.empty();
    if (names_library && (!plan->traffic.uses_library() || plan->jobs.front().is_in_s3())) {
      return Error{Errc::invalid_argument, "a cuFile library has no part in -x 1 to 4, or in an s3:// target"};
    }
    return plan;
  }

  BenchFlags flags_;
};

}  // namespace

void look_for_gpu(const BenchFlags& flags, Device usual, bench::MachineFacts& machine) {
  if (flags.device == Device::cpu()) {
    machine.why_no_gpu = "--device is cpu";
    return;
  }
  try {
    machine.gpu = bench::describe_gpu(Device::cuda(0));
  } catch (const std::runtime_error& failure) {
    machine.why_no_gpu = fmt::format("there is no GPU ({})", failure.what());
    if (flags.device) bench::fail(machine.why_no_gpu);
    return;
  }
  machine.gpu = bench::describe_gpu(usual);  // With a GPU at hand, a wrong number is a mistake.
}

std::unique_ptr<Command> make_bench() { return std::make_unique<Bench>(); }

}  // namespace headrace::cli
