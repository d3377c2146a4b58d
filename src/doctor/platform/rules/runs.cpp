// Statistics, and the results of benchmarks.

#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "doctor/frame/text.hpp"
#include "doctor/platform/kinds.hpp"
#include "doctor/platform/rules/rules.hpp"
#include "headrace/units.hpp"

namespace headrace::doctor::platform {
namespace {

/// A total is a warning, and a rise a fault.
void report_error_counts(const Thing& stats, std::string cause, std::string next, const Case& c) {
  Finding finding{.cause = std::move(cause), .next = std::move(next)};
  for (const auto& [key, counter] : stats.counters) {
    const bool is_error =
        key.ends_with("err") || key.starts_with("error.") || key.ends_with("_fail") || key.ends_with("_eio");
    if (!is_error || counter.total == 0) continue;
    const uint64_t rise = counter.rise().value_or(0);
    if (rise > 0) finding.severity = Severity::fault;
    finding.evidence.push_back(
        fmt::format("{} is {}{}", key, counter.total, rise > 0 ? fmt::format(", up by {}", rise) : ""));
  }
  if (!finding.evidence.empty()) c.report(std::move(finding));
}

void judge_nvidia_fs_errors(const Thing& stats, const Case& c) {
  report_error_counts(stats, "nvidia-fs has counted errors", "sudo dmesg | grep nvidia-fs", c);
}

void judge_counts_off(const Thing& stats, const Case& c) {
  if (stats.text("io_stats") != "Disabled") return;
  c.report({.severity = Severity::note,
            .cause = "nvidia-fs does not count transfers, so its zeros prove nothing",
            .evidence = {"IO stats: Disabled, which is the default"},
            .next = "echo 1 | sudo tee /sys/module/nvidia_fs/parameters/{rw,peer}_stats_enabled"});
}

void judge_cufile_errors(const Thing& stats, const Case& c) {
  report_error_counts(stats, fmt::format("libcufile has counted errors ({})", stats.name()), "read cufile.log", c);
}

void judge_staged(const Thing& stats, const Case& c) {
  std::vector<std::string> evidence;
  bool is_most = false;
  for (const std::string side : {"read", "write"}) {
    const uint64_t staged = stats.total(side + ".posix").value_or(0);
    const uint64_t all = stats.total(side + ".n").value_or(0);
    if (staged > 0) evidence.push_back(fmt::format("{} of {} were staged (posix)", staged, counted(all, side)));
    is_most = is_most || staged > all / 10;
  }
  if (evidence.empty()) return;
  c.report({.severity = !is_most               ? Severity::note
                        : c.brief.require_peer ? Severity::fault
                                               : Severity::warning,
            .cause = fmt::format("libcufile fell back to compatibility mode on {}", stats.name()),
            .evidence = std::move(evidence),
            .next = "headrace doctor FILE, on that host, tells why"});
}

void judge_failed_run(const Thing& run, const Case& c) {
  if (!run.has("error")) return;
  constexpr double kLastErrno = 133;
  std::vector<std::string> evidence = {std::string(run.text("error"))};
  if (const double result = run.number("result").value_or(0); result < 0 && -result <= kLastErrno) {
    evidence.push_back(fmt::format("{} is \"{}\"", result, std::generic_category().message(static_cast<int>(-result))));
  }
  if (run.has("offset"))
    evidence.push_back(fmt::format("at offset {}, in a block of {}", run.text("offset"), run.text("block_bytes")));
  c.report(
      {.severity = Severity::fault,
       .cause = fmt::format("the I/O of {} failed", run.name()),
       .evidence = std::move(evidence),
       .next = run.text("tool") == "gdsio"
                   ? "repeat it with -x 1: if host memory works, look at the IOMMU and ACS with headrace doctor FILE"
                   : "headrace doctor FILE; sudo dmesg | tail"});
}

void judge_run_latency(const Thing& run, const Case& c) {
  const double limit = c.brief.latency_limit_us;
  const bool is_alone = run.text("depth") == "1" || (run.text("threads") == "1" && run.text("transfer") != "GPU_BATCH");
  if (!contains(run.text("mode"), "read") || run.number("block_bytes") != 4 * kKiB || !is_alone ||
      run.number("latency_us").value_or(0) <= limit) {
    return;
  }
  c.report(
      {.cause = fmt::format("4 KiB reads at depth 1 are slow in {}", run.name()),
       .evidence = {fmt::format("the mean is {:.1f} us, against a limit of {} us", *run.number("latency_us"), limit)},
       .next = "headrace doctor FILE, during the run. The limit suits NVMe over RDMA: --latency-limit sets another"});
}

void judge_gpud(const Thing& run, const Case& c) {
  if (run.text("transfer") != "GPUD" || (!c.findings.empty() && c.findings.back().rule == "gdsio.unproven")) return;
  c.report({.severity = Severity::note,
            .cause = "gdsio's label GPUD does not prove the peer route",
            .evidence = {"it names the mode that was asked for, and is printed in compatibility mode too"},
            .next = "gds_stats -p PID -l 3, during the run: posix should stay 0"});
}

void judge_gdsio_job(const Thing& job, const Case& c) {
  std::vector<std::string> evidence;
  if (!is_one_of(job.text("rw"), {"", "read", "write", "randread", "randwrite"})) {
    evidence.push_back(fmt::format("rw is {}, and not read, write, randread or randwrite", job.text("rw")));
  }
  for (const char* key : {"xfer_type", "gpu_dev_id", "num_threads", "numa_node", "runtime"}) {
    if (job.has(key) && !job.number(key))
      evidence.push_back(fmt::format("{} is {}, and not a number", key, job.text(key)));
  }
  for (const char* key : {"bs", "size"}) {
    const auto is_size = [](std::string_view text) { return parse_size(text).ok(); };
    if (!std::ranges::all_of(split(job.text(key), ':'), is_size))
      evidence.push_back(fmt::format("{} is {}, and not a size", key, job.text(key)));
  }
  const Thing* global = c.facts.find(kGdsioJob, "global");
  const auto names_files = [](const Thing* one) {
    return one != nullptr && (one->has("directory") || one->has("filename"));
  };
  if (&job != global && !names_files(&job) && !names_files(global))
    evidence.emplace_back("it has no directory or filename");
  if (evidence.empty()) return;
  c.report({.cause = fmt::format("section [{}] of the gdsio job file is faulty", job.name()),
            .evidence = std::move(evidence),
            .next = "mend it, or check that all of the file was pasted"});
}

}  // namespace

void add_run_rules(std::vector<Rule>& rules) {
  rules.insert(rules.end(), {{"nvidia-fs.errors", Layer::gpu, kNvidiaFs, judge_nvidia_fs_errors},
                             {"nvidia-fs.counts-off", Layer::gpu, kNvidiaFs, judge_counts_off},
                             {"cufile.errors", Layer::gpu, kCufileStats, judge_cufile_errors},
                             {"cufile.staged", Layer::gpu, kCufileStats, judge_staged},
                             {"run.failed", Layer::performance, kRun, judge_failed_run},
                             {"run.slow-reads", Layer::performance, kRun, judge_run_latency},
                             {"gdsio.unproven", Layer::performance, kRun, judge_gpud},
                             {"gdsio.bad-job", Layer::performance, kGdsioJob, judge_gdsio_job}});
}

}  // namespace headrace::doctor::platform
