#include <nlohmann/json.hpp>

#include "doctor/frame/text.hpp"
#include "doctor/platform/kinds.hpp"
#include "doctor/platform/parse/parsers.hpp"

namespace headrace::doctor::platform {
namespace {

bool fio_json_begins(const Input& input) { return input.first_json_key() == "fio version"; }

std::optional<double> number_in(const nlohmann::json& object, const char* path, double factor = 1) {
  const nlohmann::json::json_pointer pointer(path);
  if (!object.contains(pointer)) return std::nullopt;
  const nlohmann::json& value = object[pointer];
  const std::optional<double> number = value.is_number()   ? value.get<double>()
                                       : value.is_string() ? leading_number(value.get<std::string>())
                                                           : std::nullopt;
  return number ? std::optional(*number * factor) : std::nullopt;
}

void read_fio_job(const nlohmann::json& job, double usual_depth, Facts& facts) {
  const auto start = [&]() -> Thing& {
    return facts.another(kRun, "fio").set("tool", "fio").set("job", job.value("jobname", ""));
  };
  if (const auto error = number_in(job, "/error"); error > 0) start().set("error", "err=" + job["error"].dump());
  for (const char* mode : {"read", "write", "trim"}) {
    if (!job.contains(mode)) continue;
    const nlohmann::json& side = job[mode];
    const double operations = number_in(side, "/total_ios").value_or(0);
    if (operations <= 0) continue;
    Thing& run = start().set("mode", mode);
    run.set_number("depth", number_in(job, "/job options/iodepth").value_or(usual_depth));
    if (const auto bytes = number_in(side, "/io_bytes")) run.set_number("block_bytes", *bytes / operations);
    run.set_number("iops", number_in(side, "/iops"), Nature::reading);
    run.set_number("bytes_per_s", number_in(side, "/bw", 1024), Nature::reading);
    run.set_number("latency_us", number_in(side, "/lat/mean"), Nature::reading);
    run.set_number("latency_us", number_in(side, "/lat_ns/mean", 0.001), Nature::reading);
    run.set_number("p99_us", number_in(side, "/clat_ns/percentile/99.000000", 0.001), Nature::reading);
  }
}

void parse_fio_json(Input& input, Facts& facts) {
  const std::optional<std::string> text = input.take_json();
  if (!text) return;
  try {
    const nlohmann::json whole = nlohmann::json::parse(*text);
    const double usual_depth = number_in(whole, "/global options/iodepth").value_or(1);
    for (const nlohmann::json& job : whole.at(whole.contains("jobs") ? "jobs" : "client_stats")) {
      read_fio_job(job, usual_depth, facts);
    }
  } catch (const nlohmann::json::exception&) {
    input.cut_off("the JSON is not as fio writes it");
  }
}

}  // namespace

const Parser fio_json_parser{"fio", fio_json_begins, parse_fio_json};

}  // namespace headrace::doctor::platform
