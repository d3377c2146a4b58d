#include <fmt/format.h>

#include "base/printable.hpp"
#include "base/text.hpp"
#include "bench/report/run_table.hpp"
#include "bench/work/failure.hpp"
#include "cli/bench_json.hpp"
#include "cli/bench_modes.hpp"
#include "cli/process.hpp"
#include "cli/save.hpp"

namespace headrace::cli {
namespace {

void save_table(const bench::Report& report, const std::string& folder) {
  bench::require(save_text(folder + "/bench.txt", bench::to_text(report)));
  bench::require(save_text(folder + "/bench.md", bench::to_markdown(report)));
  bench::require(save_text(folder + "/bench.json", to_text(to_json(report)) + "\n"));
}

}  // namespace

bool run_table(const BenchFlags& flags, uint64_t file_bytes, Console& console) {
  bench::Report report{bench::describe_machine(flags.table_folder), file_bytes, flags.rounds.value_or(5)};
  const Device wanted = flags.device.value_or(Device::cuda(0));
  look_for_gpu(flags, wanted, report.machine);
  const Device device = report.machine.gpu.empty() ? Device::cpu() : wanted;
  const bench::TableOrder order{.folder = flags.table_folder,
                                .file_bytes = file_bytes,
                                .rounds = report.rounds,
                                .patience = std::chrono::seconds(flags.timeout_seconds.value_or(30)),
                                .limits = !flags.no_limits,
                                .field = flags.field,
                                .rows = bench::take(select_rows(bench::all_rows(file_bytes, device), flags.rows))};

  const auto begin = std::chrono::steady_clock::now();
  const auto on_row = [&] {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - begin;
    fmt::print(stderr, "[{:3.0f} s] {}\n", elapsed.count(), printable(to_progress_line(report.rows.back())));
    if (!flags.save_folder.empty()) save_table(report, flags.save_folder);
  };
  bool whole = true;
  try {
    bench::run_table(order, report, on_row);
  } catch (const bench::Interrupted&) {
    whole = false;  // The rows so far are still worth having.
    console.complain(keep_going().error());
  }

  const std::string text = flags.markdown ? bench::to_markdown(report) : bench::to_text(report);
  for (std::string_view rest = text; !rest.empty();) console.line(take_until(rest, '\n'));
  const bool ok = whole && !has_failure(report);
  console.conclude(ok, to_json(report));
  return ok;
}

}  // namespace headrace::cli
