#include "bench/report/lines.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "bench/report/digits.hpp"
#include "bench/report/judge.hpp"
#include "bench/traffic/walk.hpp"

namespace headrace::bench {
namespace {

// "4", or "0.5".
std::string in_kib(uint64_t bytes) {
  return bytes % kKiB == 0 ? std::to_string(bytes / kKiB) : fmt::to_string(static_cast<double>(bytes) / kKiB);
}

std::string speed_text(const Heat& heat, const Finish& finish, size_t phase, const Tally& total) {
  std::string text = fmt::format("{} GB/s, {:.0f} requests a second", three_digits(total.bytes_per_second() / 1e9),
                                 static_cast<double>(total.requests()) / total.seconds());
  if (phase > 0) return text;
  if (finish.rounds.size() > 1) {
    text +=
        fmt::format("; the median of {} rounds, ±{:.0f}%", finish.rounds.size(), summarise(finish.rounds).spread * 100);
  }
  const Finish& first = heat.finishes.front();
  if (&finish != &first && !first.run.phases.empty()) {
    const double ratio = first.run.phases.front().total().bytes_per_second() / total.bytes_per_second();
    text += fmt::format("; {} is {:.2f} times as fast", first.name, ratio);
  }
  return text;
}

std::string latency_text(const Traffic& traffic, const Tally& total) {
  const auto at = [&](double share) { return three_digits(total.percentile_microseconds(share)); };
  return fmt::format("p50 {}, p90 {}, p99 {}, p99.9 {}, max {} us{}", at(0.5), at(0.9), at(0.99), at(0.999), at(1),
                     traffic.in_batches() ? ", for a whole batch" : "");
}

std::string share_text(const Ceiling& ceiling, const Tally& total) {
  if (ceiling.bytes_per_second == 0) return "not measured: " + ceiling.why_not;
  return fmt::format("{:.0f}% of the measured {} GB/s", 100 * total.bytes_per_second() / ceiling.bytes_per_second,
                     three_digits(ceiling.bytes_per_second / 1e9));
}

}  // namespace

std::string_view operation_name(const Traffic& traffic, size_t phase) {
  if (traffic.read_percent > 0) return traffic.random ? "RANDRW" : "RW";
  if (traffic.writes && phase == 0) return traffic.random ? "RANDWRITE" : "WRITE";
  return traffic.random ? "RANDREAD" : "READ";
}

std::string_view transfer_name(Transfer transfer) {
  constexpr std::array kNames{"GPUD",           "CPUONLY", "CPU_GPU",   "CPU_ASYNC_GPU",
                              "CPU_CACHED_GPU", "ASYNC",   "GPU_BATCH", "GPU_BATCH_STREAM"};
  return kNames.at(static_cast<size_t>(transfer));
}

std::string_view cache_name(Cache cache) {
  return std::array{"cached", "cold", "direct", "as-is"}.at(static_cast<size_t>(cache));
}

std::string result_line(const Traffic& traffic, std::span<const Job> jobs, size_t phase, const Tally& tally) {
  unsigned threads = 0;
  unsigned depth = 0;
  uint64_t data_bytes = 0;
  for (const Job& job : jobs) {
    threads += threads_of(traffic, job);
    depth = std::max(depth, depth_of(traffic, job));
    data_bytes += job.files * std::max(job.end_bytes, job.size_bytes);
  }
  const auto [min, max, step] = real_request_sizes(traffic, jobs);
  return fmt::format(
      "IoType: {} XferType: {} Threads: {}{} DataSetSize: {}/{}(KiB) IOSize: {}(KiB) Throughput: {:f} GiB/sec, "
      "Avg_Latency: {:f} usecs ops: {} total_time {:f} secs",
      operation_name(traffic, phase), transfer_name(traffic.transfer), threads,
      traffic.in_batches() ? fmt::format(" IoDepth: {}", depth) : "", tally.bytes() / kKiB, data_bytes / kKiB,
      min == max ? in_kib(min) : fmt::format("{}-{}-{}", in_kib(min), in_kib(max), in_kib(step)),
      tally.bytes_per_second() / kGiB, tally.mean_microseconds(), tally.requests(), tally.seconds());
}

std::vector<std::string> job_lines(const Plan& plan, const Phase& phase) {
  std::vector<std::string> lines{"Per Job Statistics:"};
  for (size_t job = 0; job < plan.jobs.size(); ++job) {
    const Tally& tally = phase.jobs[job];
    lines.push_back(
        fmt::format("- Job ID: {} Threads: {} DataSetSize :{} (KiB) Throughput: {:f} GiB/sec, Avg_Latency: {:f}", job,
                    threads_of(plan.traffic, plan.jobs[job]), tally.bytes() / kKiB, tally.bytes_per_second() / kGiB,
                    tally.mean_microseconds()));
    const Extremes speeds = tally.thread_bytes_per_second();
    const Extremes latencies = tally.thread_mean_microseconds();
    lines.push_back(
        fmt::format("-- Per Thread Throughput(Min/Max): {:f}/{:f} GiB/sec, Per Thread Latency(Min/Max): {:f}/{:f}",
                    speeds.least / kGiB, speeds.greatest / kGiB, latencies.least, latencies.greatest));
    const bool in_batches = plan.traffic.in_batches();
    const double submitting = in_batches ? tally.mean_submitting_microseconds() : 0;
    lines.push_back(
        fmt::format("-- Per Thread Submission Latency (Batch mode only): {:f} Per Thread Completion Latency (Batch "
                    "mode only): {:f}",
                    submitting, in_batches ? tally.mean_microseconds() - submitting : 0));
  }
  return lines;
}

std::vector<std::pair<std::string, std::string>> details(const Heat& heat, const Finish& finish, size_t phase,
                                                         const Limits& limits) {
  const Traffic& traffic = heat.plan.traffic;
  const Phase& done = finish.run.phases[phase];
  const Tally total = done.total();
  std::vector<std::pair<std::string, std::string>> lines{
      {"speed", speed_text(heat, finish, phase, total)},
      {"latency", latency_text(traffic, total)},
      {"cpu", fmt::format("{} s/GB, {:.2f} cores", three_digits(done.cpu_seconds_per_gb()),
                          done.costs.cpu_seconds / total.seconds())},
      {"route", done.route}};
  const bool writing = traffic.writes && phase == 0;
  if (!heat.plan.jobs.front().is_in_s3()) {
    lines.emplace_back("cache", cache_name(traffic.cache()));
    if (!writing && done.costs.storage_bytes) {
      lines.back().second += fmt::format("; the kernel read {} from storage, for {}",
                                         format_size(*done.costs.storage_bytes), format_size(total.bytes()));
    }
  }
  for (const auto& [label, ceiling] : {std::pair("link", limits.link), std::pair("disk", limits.disk)}) {
    if (phase == 0 && (ceiling.bytes_per_second > 0 || !ceiling.why_not.empty())) {
      lines.emplace_back(label, share_text(ceiling, total));
    }
  }
  if (traffic.verify && !writing) lines.emplace_back("verify", "every byte was right; the checks count in the speed");
  return lines;
}

}  // namespace headrace::bench
