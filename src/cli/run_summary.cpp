#include "cli/run_summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <tuple>

#include "cli/figures.hpp"
#include "headrace/units.hpp"

namespace headrace::cli {
namespace {

/// Reads an object's members, and remembers whether each was there and of its type.
class Members {
 public:
  explicit Members(const nlohmann::json& object) : object_(object) {}

  std::string text(const char* key) { return get<std::string>(key, &nlohmann::json::is_string); }
  uint64_t count(const char* key) { return get<uint64_t>(key, &nlohmann::json::is_number_unsigned); }
  double number(const char* key) { return get<double>(key, &nlohmann::json::is_number); }
  bool sound() const { return sound_; }

 private:
  template <typename T>
  T get(const char* key, bool (nlohmann::json::*has_type)() const) {
    if (object_.contains(key) && (object_[key].*has_type)()) return object_[key].get<T>();
    sound_ = false;
    return {};
  }

  const nlohmann::json& object_;
  bool sound_ = true;
};

std::optional<RunSummary> parse_process(const std::string& line) {
  const auto object = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
  Members totals(object);
  RunSummary process{.processes = 1, .seconds = totals.number("seconds"), .failures = totals.count("failures")};
  if (!totals.sound() || process.seconds < 0 || !object.contains("legs") || !object["legs"].is_array()) return {};
  for (const nlohmann::json& item : object["legs"]) {
    Members members(item);
    RunSummary::Leg leg{.direction = members.text("direction"),
                        .device = members.text("device"),
                        .route = members.text("route"),
                        .reason = members.text("reason"),
                        .explanation = members.text("explanation"),
                        .queue = members.text("queue"),
                        .bytes = members.count("bytes"),
                        .requests = members.count("requests")};
    if (!members.sound() || (leg.direction != "read" && leg.direction != "write")) return {};
    process.legs.push_back(std::move(leg));
  }
  return process;
}

void merge(std::vector<RunSummary::Leg>& legs, const RunSummary::Leg& more) {
  const auto kind = [](const RunSummary::Leg& leg) {
    return std::tie(leg.direction, leg.device, leg.route, leg.reason, leg.queue);
  };
  if (const auto same = std::ranges::find(legs, kind(more), kind); same != legs.end()) {
    same->bytes += more.bytes;
    same->requests += more.requests;
  } else {
    legs.push_back(more);
  }
}

uint64_t bytes_of(const std::vector<RunSummary::Leg>& legs, std::string_view direction) {
  uint64_t bytes = 0;
  for (const RunSummary::Leg& leg : legs) bytes += leg.direction == direction ? leg.bytes : 0;
  return bytes;
}

std::string counted(uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

void print(const RunSummary& summary, uint64_t read_bytes, uint64_t written_bytes, Console& console) {
  console.heading(fmt::format("headrace: {} read and {} written through the drop-in, by {}", format_size(read_bytes),
                              format_size(written_bytes), counted(summary.processes, "process", "processes")));
  const bool alone = summary.processes == 1;
  console.field("time", fmt::format("{} from first transfer to last{}", format_time(summary.seconds),
                                    alone ? "" : ", summed over the processes"));
  console.field("speed", format_speed(read_bytes + written_bytes, summary.seconds) + (alone ? "" : " per process"));
  for (const RunSummary::Leg& leg : summary.legs) {
    console.field(leg.direction, fmt::format("{}, {} {} {} in {} on {}: {}", leg.route, format_size(leg.bytes),
                                             leg.direction == "read" ? "to" : "from", leg.device,
                                             counted(leg.requests, "request", "requests"), leg.queue, leg.explanation));
  }
  if (summary.failures > 0) console.field("failed", counted(summary.failures, "request", "requests"));
}

}  // namespace

RunSummary RunSummary::read(std::istream& lines) {
  RunSummary sum;
  for (std::string line; std::getline(lines, line);) {
    const auto process = parse_process(line);
    if (!process) {
      ++sum.damaged_lines;
      continue;
    }
    sum.processes += process->processes;
    sum.seconds += process->seconds;
    sum.failures += process->failures;
    for (const RunSummary::Leg& leg : process->legs) merge(sum.legs, leg);
  }
  std::ranges::sort(sum.legs, [](const RunSummary::Leg& a, const RunSummary::Leg& b) {
    return a.direction != b.direction ? a.direction == "read" : a.bytes > b.bytes;
  });
  return sum;
}

Json::Object RunSummary::report(Console& console) const {
  const uint64_t read_bytes = bytes_of(legs, "read");
  const uint64_t written_bytes = bytes_of(legs, "write");
  if (processes > 0) {
    print(*this, read_bytes, written_bytes, console);
  } else {
    console.heading("headrace: no I/O went through the drop-in, in any process that exited normally");
    console.field("hint", "the program may not use cuFile, may have it turned off, or may hold a copy of its own");
  }
  if (damaged_lines > 0) console.field("note", "left out " + counted(damaged_lines, "damaged line", "damaged lines"));

  Json::Array items;
  for (const RunSummary::Leg& leg : legs) {
    items.emplace_back(Json::Object{{"direction", leg.direction},
                                    {"device", leg.device},
                                    {"route", leg.route},
                                    {"queue", leg.queue},
                                    {"reason", leg.reason},
                                    {"bytes", leg.bytes},
                                    {"requests", leg.requests}});
  }
  return {{"processes", processes},
          {"read_bytes", read_bytes},
          {"written_bytes", written_bytes},
          {"seconds", seconds},
          {"bytes_per_second", seconds > 0 ? static_cast<double>(read_bytes + written_bytes) / seconds : 0.0},
          {"failures", failures},
          {"damaged_lines", damaged_lines},
          {"legs", std::move(items)}};
}

}  // namespace headrace::cli
