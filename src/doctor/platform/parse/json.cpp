// cufile.json, and fio's JSON.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "config/settings_file.hpp"
#include "doctor/frame/text.hpp"
#include "doctor/platform/kinds.hpp"
#include "doctor/platform/parse/parsers.hpp"

namespace headrace::doctor::platform {
namespace {

bool is_json_comment(std::string_view line) {
  return line.starts_with("//") || line.starts_with("/*") || line.starts_with('*');
}

/// The first key of the object that begins here, after any comments.
std::string_view first_json_key(const Input& input) {
  constexpr size_t kLongestPreamble = 60;
  bool opened = false;
  for (size_t ahead = 0; ahead < kLongestPreamble; ++ahead) {
    std::string_view line = trim(input.peek(ahead));
    if (!opened && line.starts_with('{')) {
      opened = true;
      line = trim(line.substr(1));
    }
    if (!line.empty() && !is_json_comment(line))
      return opened && line.starts_with('"') ? between(line, "\"", "\"") : "";
  }
  return "";
}

bool cufile_begins(const Input& input) {
  const std::string_view key = first_json_key(input);
  return (!key.empty() && input.command().ends_with("cufile.json")) ||
         is_one_of(key, {"logging", "profile", "execution", "properties", "fs", "block", "denylist", "blacklist",
                         "miscellaneous", "sparse"});
}

void parse_cufile(Input& input, Facts& facts) {
  const size_t cuts = input.cut_count();
  const std::string text = input.take_json();
  // A paste that stops short says nothing against the file.
  if (input.cut_count() > cuts) return;
  Thing& settings = facts.another(kCufile, "cufile.json");
  read_cufile(text, settings);
  // Nor does a comment that was wrapped on the way.
  const Words lines = lines_of(text);
  const auto is_torn = [](std::string_view line, std::string_view next) {
    return contains(line, "//") && !trim(next).empty() && !contains("{}[]/\"", trim(next).substr(0, 1));
  };
  if (settings.has("error") && std::ranges::adjacent_find(lines, is_torn) != lines.end()) {
    settings.values.clear();
    input.cut_off("a comment seems to be wrapped");
  }
}

bool fio_json_begins(const Input& input) { return first_json_key(input) == "fio version"; }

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
    run.set_number("block_bytes", number_in(side, "/io_bytes", 1 / operations));
    run.set_number("iops", number_in(side, "/iops"), Nature::reading);
    run.set_number("bytes_per_s", number_in(side, "/bw", 1024), Nature::reading);
    run.set_number("latency_us", number_in(side, "/lat/mean"), Nature::reading);
    run.set_number("latency_us", number_in(side, "/lat_ns/mean", 0.001), Nature::reading);
    run.set_number("p99_us", number_in(side, "/clat_ns/percentile/99.000000", 0.001), Nature::reading);
  }
}

void parse_fio_json(Input& input, Facts& facts) {
  try {
    const nlohmann::json whole = nlohmann::json::parse(input.take_json());
    const double usual_depth = number_in(whole, "/global options/iodepth").value_or(1);
    for (const nlohmann::json& job : whole.at(whole.contains("jobs") ? "jobs" : "client_stats")) {
      read_fio_job(job, usual_depth, facts);
    }
  } catch (const nlohmann::json::exception&) {
    input.cut_off("the JSON is not as fio writes it");
  }
}

}  // namespace

const Parser cufile_parser{"cufile-json", cufile_begins, parse_cufile};
const Parser fio_json_parser{"fio", fio_json_begins, parse_fio_json};

void read_cufile(std::string_view text, Thing& settings) {
  const Result<config::SettingsFile> file = config::parse_settings(text, "line");
  if (!file) {
    std::string cause = file.error().message;  // "line:12: ..." or "line: ..."
    settings.set("error", cause.starts_with("line: ") ? cause.substr(6) : cause.replace(4, 1, " "));
    return;
  }
  for (const auto& [key, value] : *file) {
    // Its keys all have a section, so they cannot be taken for ours.
    settings.set(contains(key, ".") ? key : "." + key, value,
                 key.ends_with("addr_list") ? Nature::local
                 : key.ends_with("dc_key")  ? Nature::identity
                                            : Nature::setting);
  }
}

}  // namespace headrace::doctor::platform
