#include <fmt/format.h>
#include <poll.h>

#include <climits>
#include <optional>

#include "cli/command.hpp"
#include "cli/process.hpp"
#include "cli/stats_report.hpp"
#include "cli/values.hpp"
#include "watch/exporter.hpp"

namespace headrace::cli {
namespace {

constexpr const char* kStatsDetails =
    R"(It reads any program that uses Headrace or one of its drop-ins, while that runs. Nothing has
to be turned on. Only root can read another user's programs.

Examples:
  headrace stats -p 4711 -l 1
  headrace stats --json
  headrace stats --listen 127.0.0.1:9477
)";

class StatsCommand final : public Command {
 public:
  Usage usage() override {
    return {
        .name = "stats",
        .summary = "Show the live counters of running programs",
        .options = {{"-p,--pid", "PID", "The process (default: all that use Headrace)",
                     store(pid_, count_up_to(INT_MAX))},
                    {"-l,--level", "1|2|3", "1: totals and routes; 2: sizes too; 3 (default): devices and files too",
                     store(level_, count_up_to(3))},
                    {"--listen", "ADDR:PORT", "Serve them to Prometheus until stopped; with no ADDR, on loopback",
                     [this](const std::string& text) {
                       address_ = text;
                       return Status();
                     }}},
        .details = kStatsDetails};
  }

  Result<int> run(std::span<const std::string> /*operands*/, Console& console) override {
    if (pid_ == 0) return address_ ? listen(console) : show_all(console);
    const Result<watch::Reading> reading = watch::read_process(static_cast<int>(pid_));
    if (!reading) {
      const bool refused = reading.error().code == Errc::permission_denied;
      console.fail(reading.error(), refused ? "run this as its owner, or as root"
                                            : "'headrace top' lists the processes that have counters");
      return kExitFailure;
    }
    if (address_) return listen(console);
    print_stats(console, *reading, level_);
    console.conclude(true, {{"processes", Json::Array{stats_json(*reading, level_)}}});
    return kExitSuccess;
  }

 private:
  int show_all(Console& console) const {
    const watch::Census census = watch::read_all_processes();
    Json::Array processes;
    for (const watch::Reading& reading : census.readings) {
      if (!processes.empty()) console.line("");
      print_stats(console, reading, level_);
      processes.emplace_back(stats_json(reading, level_));
    }
    Json::Array problems;
    for (const Error& problem : census.problems) {
      console.complain(problem, "");
      problems.push_back(to_json(problem, ""));
    }
    if (processes.empty()) console.line("No process that this user may inspect is using Headrace.");
    console.conclude(problems.empty(), {{"processes", std::move(processes)}, {"problems", problems}});
    return problems.empty() ? kExitSuccess : kExitFailure;
  }

  watch::Census take_census() const {
    if (pid_ == 0) return watch::read_all_processes();
    const Result<watch::Reading> reading = watch::read_process(static_cast<int>(pid_));
    if (reading) return {.readings = {*reading}};
    return reading.error().code == Errc::not_found ? watch::Census() : watch::Census{.problems = {reading.error()}};
  }

  int listen(Console& console) const {
    const auto exporter = watch::Exporter::start(*address_, [this] { return take_census(); });
    if (!exporter) {
      console.fail(exporter.error(), "give --listen another address; port 0 takes a free one");
      return kExitFailure;
    }
    console.line(fmt::format("Serving {}", (*exporter)->url()));
    console.conclude(true, {{"url", (*exporter)->url()}});
    while (keep_going()) poll(nullptr, 0, 250);  // The signal may go to one of the exporter's threads.
    return kExitSuccess;
  }

  unsigned pid_ = 0;
  unsigned level_ = 3;
  std::optional<std::string> address_;
};

}  // namespace

std::unique_ptr<Command> make_stats() { return std::make_unique<StatsCommand>(); }

}  // namespace headrace::cli
