// ib_read_bw, and perftest's other bandwidth tests, which print the same.

#include <fmt/format.h>

#include <algorithm>

#include "doctor/fabric/kinds.hpp"
#include "doctor/fabric/parse/parsers.hpp"
#include "doctor/fabric/words.hpp"

namespace headrace::doctor::fabric {
namespace {

bool is_test_title(std::string_view line) { return line.ends_with(" BW Test"); }
bool is_result_heading(std::string_view line) { return fits(line, "#bytes*BW average[*"); }

/// What perftest says of its own set-up.
bool is_remark(std::string_view line) {
  return contains(line, "Waiting for client to connect") || line.starts_with("Device not recognized to implement") ||
         line.starts_with("WARNING: BW peak won't be measured") || line.starts_with("Using sampled CPU speed") ||
         line.starts_with("Conflicting CPU frequency") || is_one_of(line, {"initializing CUDA", "creating CUDA Ctx"});
}

bool begins_perftest(const Input& input) {
  const std::string_view line = trim(input.peek());
  return is_test_title(line) || is_result_heading(line) || (is_remark(line) && !line.starts_with("Conflicting"));
}

/// How many 10^6 bytes a second the heading's unit is. perftest's MB is 2^20 bytes; later versions call it MiB.
double megabytes_per_unit(std::string_view heading) {
  return between(heading, "BW average[", "/") == "Gb" ? 125 : 1.048576;
}

bool tells_of_failure(std::string_view line) {
  const std::string text = normalise(line);
  return text.starts_with("completion with error") || text.starts_with("failed") || text.starts_with("couldn't") ||
         text.starts_with("unable to") || contains(text, "state is down");
}

/// The test's name and its arguments, without the rest of the shell's line.
Words test_in(std::string_view command) {
  const Words all = words(command);
  const auto first = std::ranges::find_if(all, [](std::string_view word) { return word.ends_with("_bw"); });
  const auto is_end = [](std::string_view word) { return is_one_of(word, {"|", ";", "&&"}); };
  return {first, std::find_if(first, all.end(), is_end)};
}

bool asks_for_both_ways(std::string_view command) {
  return std::ranges::any_of(test_in(command),
                             [](std::string_view word) { return is_one_of(word, {"-b", "--bidirectional"}); });
}

/// The output does not tell the port. Empty if the command does not either.
std::string_view port_in_command(std::string_view command) {
  const Words all = test_in(command);
  if (all.empty()) return "";
  for (auto word = all.begin(); word != all.end(); ++word) {
    if (is_one_of(*word, {"-i", "--ib-port"})) return word + 1 != all.end() && count_of(word[1]) ? word[1] : "";
    for (const std::string_view option : {"-i", "--ib-port="}) {
      if (word->starts_with(option) && count_of(word->substr(option.size()))) return word->substr(option.size());
    }
  }
  // A variable or a continued line may hold the option.
  return command.find_first_of("$\\") == std::string_view::npos ? "1" : "";
}

void read_test_title(std::string_view line, Thing& run) {
  run.set("test", before(line, " BW Test"));
  if (contains(line, " Bidirectional ")) run.set("directions", "2");
}

/// " Dual-port : OFF   Device : rxe0" has two settings.
void read_test_settings(std::string_view line, Thing& run) {
  const auto setting = [&](std::string_view name) { return word_after(after(line, name), ":"); };
  run.set("device", setting("Device "), Nature::local).set("link_type", setting("Link type"));
  run.set("queue_pairs", setting("Number of qps")).set("gid_index", setting("GID index"));
  if (setting("Dual-port") == "ON") run.set("ports", "1 2", Nature::local);
  run.set_number("mtu", leading_number(setting("Mtu ")));
}

void parse_perftest(Input& input, Facts& facts) {
  Thing& run = facts.another(kind::kBandwidthRun, "bandwidth test");
  run.set("ports", port_in_command(input.command()), Nature::local);
  if (asks_for_both_ways(input.command())) run.set("directions", "2");
  double scale = 0;
  bool has_result = false;
  while (input.more() && !((has_result || run.has("error")) && begins_perftest(input))) {
    const std::string_view line = trim(input.take());
    const Words row = words(line);
    if (is_test_title(line)) {
      read_test_title(line, run);
    } else if (is_result_heading(line)) {
      scale = megabytes_per_unit(line);
    } else if (scale > 0 && !row.empty() && count_of(row[0])) {
      const std::optional<double> average = row.size() >= 5 ? leading_number(row[3]) : std::nullopt;
      if (!average) return input.cut_off("a row of results stops short");
      run.set(fmt::format("mb_per_s.{}", *count_of(row[0])), fmt::format("{:.2f}", *average * scale), Nature::reading);
      has_result = true;
    } else if (tells_of_failure(line)) {
      if (!run.has("error")) run.set("error", line, Nature::reading);
    } else if (contains(line, ":")) {
      read_test_settings(line, run);
    } else if (!line.empty() && !is_remark(line) && line != "<snip>" && !line.starts_with("scnt=") &&
               !contains(line, "CUDA") && !contains(line, "GPU")) {
      input.stray();
    }
  }
  if (!has_result && !run.has("error")) input.cut_off("the results are missing");
}

}  // namespace

const Parser perftest_parser{"ib_read_bw", begins_perftest, parse_perftest};

}  // namespace headrace::doctor::fabric
