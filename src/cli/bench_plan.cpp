#include <fmt/format.h>

#include <cstdlib>

#include "bench/job/targets.hpp"
#include "bench/race/scratch.hpp"
#include "bench/report/lines.hpp"
#include "bench/work/failure.hpp"
#include "cli/bench_json.hpp"
#include "cli/bench_modes.hpp"
#include "cli/save.hpp"
#include "headrace/draft_file.hpp"

namespace headrace::cli {
namespace {

std::vector<bench::Plan> list_plans(bench::Plan plan, const BenchFlags& flags) {
  if (flags.sweep_path.empty()) {
    plan = examine_targets(std::move(plan), flags.overwrite_device);
    require_large_enough(plan);
    return {plan};
  }
  if (plan.traffic.writes && plan.jobs.front().is_in_s3()) {
    bench::fail("an object is written whole, so an s3:// write has no request sizes to sweep; run it for each -s");
  }
  const auto or_else = [](const std::vector<uint64_t>& given, const std::vector<uint64_t>& usual) {
    return given.empty() ? usual : given;
  };
  const auto sizes =
      or_else(flags.sweep_sizes, {4 * kKiB, 16 * kKiB, 64 * kKiB, 256 * kKiB, kMiB, 4 * kMiB, 16 * kMiB});
  const auto widths = or_else(flags.sweep_threads, {1, 4, 16});
  if (plan.traffic.seconds == 0) plan.traffic.seconds = 1;
  for (bench::Job& job : plan.jobs) job.width = static_cast<unsigned>(widths.back());
  bench::require(check_plan(plan));
  auto plans = sweep_plans(examine_targets(std::move(plan), flags.overwrite_device), sizes, widths);
  if (plans.empty()) bench::fail("the targets are too small for every point of the sweep");
  return plans;
}

// Finds out before the sweep, and not after it.
void check_report_path(const std::string& path, const bench::Plan& widest) {
  if (path.empty()) return;
  const auto place = std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  for (const bench::Job& job : widest.jobs) {
    for (unsigned file = 0; file < job.files; ++file) {
      if (place != std::filesystem::weakly_canonical(std::filesystem::absolute(job.path(file)))) continue;
      bench::fail(fmt::format("the report would replace {}, which is under test", path));
    }
  }
  bench::take(DraftFile::create(path));
}

bench::MachineFacts describe_machine_of(const bench::Job& job) {
  if (job.is_in_s3()) return bench::describe_machine({});
  return bench::describe_machine(std::filesystem::absolute(job.path(0)).parent_path());
}

// Standard output has gdsio's lines and nothing else, since scripts cut up all that it prints.
void print_lines(const bench::Heat& heat, bool per_job, Console& console) {
  const auto& [traffic, jobs] = heat.plan;
  for (const bench::Finish& finish : heat.finishes) {
    const std::string tag = heat.finishes.size() > 1 ? " Library: " + finish.name : "";
    for (size_t phase = 0; phase < finish.run.phases.size(); ++phase) {
      const bench::Phase& done = finish.run.phases[phase];
      if (phase > 0) console.line("Verifying data ");
      console.line(result_line(traffic, jobs, phase, done.total()) + tag);
      if (!per_job) continue;
      for (const std::string& line : job_lines(heat.plan, done)) console.line(line);
    }
    if (finish.run.failure.empty()) continue;
    console.complain({Errc::io_error, (tag.empty() ? "" : finish.name + ": ") + finish.run.failure}, "");
  }
}

void print_details(const bench::Sweep& sweep, Console& console) {
  const bench::Heat& heat = sweep.heats.front();
  for (const bench::Finish& finish : heat.finishes) {
    const std::string& identity = finish.run.identity;
    for (size_t phase = 0; phase < finish.run.phases.size(); ++phase) {
      console.heading(finish.name + (phase > 0 ? ", reading back" : "") + (identity.empty() ? "" : ": " + identity));
      for (const auto& [label, text] : details(heat, finish, phase, sweep.limits)) console.field(label, text);
    }
  }
}

void print_notes(const bench::Sweep& sweep, const BenchFlags& flags, Console& console) {
  const bench::Traffic& traffic = sweep.heats.front().plan.traffic;
  if (flags.sweep_path.empty()) {
    print_details(sweep, console);
  } else {
    console.line("The report is in " + flags.sweep_path);
  }
  if (traffic.has_gpu || traffic.transfer == bench::Transfer::cpu_only) return;
  console.line(fmt::format("This ran on host memory{}: {}", traffic.on_stream() ? ", and so with no stream" : "",
                           sweep.machine.why_no_gpu));
}

}  // namespace

bool run_plan(bench::Plan plan, const BenchFlags& flags, Console& console) {
  setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 0);  // NOLINT(concurrency-mt-unsafe): there is no other thread yet.
  std::vector<bench::Plan> plans = list_plans(std::move(plan), flags);
  check_report_path(flags.sweep_path, plans.back());
  check_report_path(flags.svg_path, plans.back());

  const bench::Job& first_job = plans.front().jobs.front();
  bench::Sweep sweep{describe_machine_of(first_job)};
  look_for_gpu(flags, Device::cuda(first_job.gpu), sweep.machine);
  for (bench::Plan& point : plans) point.traffic.has_gpu = !sweep.machine.gpu.empty();

  const bench::Scratch scratch(std::filesystem::temp_directory_path(), 0);
  const std::vector<bench::Entrant> entrants = list_entrants(flags.field, scratch.folder());
  const std::chrono::seconds patience(flags.timeout_seconds.value_or(120));
  const bench::Narrator narrate = [&](const std::string& text) { console.status(text); };
  const auto measure_limits = [&] {
    if (!flags.no_limits) sweep.limits = bench::measure_limits(plans.back(), patience, narrate);
  };

  // Measured first, the disk's limit would change what the test finds; but it must not overwrite a verified pattern.
  const bool limits_first = plans.front().traffic.writes && plans.front().traffic.verify;
  if (limits_first) measure_limits();
  bool ok = true;
  {
    bench::Series series(entrants, flags.rounds.value_or(entrants.size() > 1 ? 3 : 1), patience);
    for (const bench::Plan& point : plans) {
      if (!flags.sweep_path.empty()) series.warm_up(point, narrate);
      const bench::Heat& heat = sweep.heats.emplace_back(series.run(point, narrate));
      print_lines(heat, flags.per_job, console);
      for (const bench::Finish& finish : heat.finishes) ok &= finish.run.failure.empty();
    }
  }
  if (!limits_first && ok) measure_limits();

  if (!flags.sweep_path.empty()) bench::require(save_text(flags.sweep_path, to_html(sweep)));
  if (!flags.svg_path.empty()) bench::require(save_text(flags.svg_path, to_svg(sweep)));
  console.conclude(ok, to_json(sweep));
  console.leave_standard_output();
  print_notes(sweep, flags, console);
  return ok;
}

}  // namespace headrace::cli
