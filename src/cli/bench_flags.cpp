#include "cli/bench_flags.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <set>

#include "base/text.hpp"
#include "cli/values.hpp"

namespace headrace::cli {
namespace {

Error misused(std::string message) { return {Errc::invalid_argument, std::move(message)}; }

Option repeated(Option option) {
  option.repeatable = true;
  return option;
}

auto keep_numbers(std::vector<uint64_t>& target, auto parse) {
  return [&target, parse](std::string_view text) -> Status {
    std::set<uint64_t> numbers;
    do {
      const auto number = parse(take_until(text, ','));
      if (!number) return number.error();
      numbers.insert(*number);
    } while (!text.empty());
    target.assign(numbers.begin(), numbers.end());
    return {};
  };
}

// The loader would search its own folders for a bare name.
Status keep_library(std::string& target, const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return misused(fmt::format("there is no library at {}", path));
  target = std::filesystem::absolute(path, error);
  return {};
}

Option plan_option(const bench::Setting& setting, std::vector<bench::Flag>& flags) {
  const auto take = [&setting, &flags](const std::string& text) {
    flags.push_back({&setting, setting.value_name.empty() ? "1" : text});
    bench::Traffic traffic;
    bench::Job job;
    return setting.apply(flags.back().value, traffic, job);
  };
  return repeated({std::string(setting.flags), std::string(setting.value_name), std::string(setting.help), take});
}

}  // namespace

std::vector<Option> BenchFlags::options() {
  const auto take_variant = [this](const std::string& text) -> Status {
    if (const auto variables = bench::parse_variant(text); !variables) return variables.error();
    field.variants.push_back(text);
    return {};
  };
  const auto take_rows = [this](std::string_view text) {
    while (!text.empty()) rows.emplace_back(take_until(text, ','));
    return Status();
  };

  std::vector<Option> all;
  for (const bench::Setting& setting : bench::all_settings()) all.push_back(plan_option(setting, plan));
  all.insert(
      all.end(),
      {flag("-J,--per-job", "Print each job's figures too", per_job),
       flag("--overwrite-device", "Let a write test destroy what a block device holds", overwrite_device),
       {"--device", "DEVICE", "auto (default), cpu for host memory, or cuda:N: that GPU, whatever -d says",
        store(device, device_or_auto)},
       repeated({"--against", "LIB", "Race this libcufile.so, on its defaults and tuned; may be repeated",
                 [this](const std::string& path) { return keep_library(field.rivals.emplace_back(), path); }}),
       flag("--no-tuned", "Leave out the tuned libcufile", no_tuned),
       flag("--drop-in", "Race Headrace's own cuFile drop-in too", drop_in),
       repeated(
           {"--variant", "'A=1 B=2'", "Race Headrace with these variables set too; may be repeated", take_variant}),
       {"--library", "LIB", "Measure this libcufile.so in Headrace's place",
        [this](const std::string& path) { return keep_library(field.library, path); }},
       {"--rounds", "N", "Give the median of this many (default: 1; 3 in a race; 5 for --table)",
        store(rounds, count_up_to(1000))},
       flag("--no-limits", "Do not measure the link and the disk", no_limits),
       {"--timeout", "SECONDS", "Without progress for this long, a library is hung (default: 120; 30 for --table)",
        store(timeout_seconds, count_up_to(86400))},
       {"--sweep", "HTML", "Run at many sizes and threads, and write this report", store(sweep_path, some_text)},
       {"--sweep-sizes", "A,B", "Its request sizes (default: 4k,16k,64k,256k,1m,4m,16m)",
        keep_numbers(sweep_sizes, bench::parse_request_size)},
       {"--sweep-threads", "A,B", "Its values of -w (default: 1,4,16)",
        keep_numbers(sweep_threads, count_up_to(bench::kMaxThreads))},
       {"--svg", "FILE", "Also write its first chart to this file", store(svg_path, some_text)},
       {"--table", "FOLDER", "Run the standard workloads, on files that are made here and removed",
        store(table_folder, some_text)},
       repeated({"--rows", "A,B", "Its rows, by name or prefix, or all (default: all but the memory rows)", take_rows}),
       flag("--list-rows", "Show their names, and run nothing", list_rows),
       flag("--markdown", "Print it as Markdown", markdown),
       {"--save", "FOLDER", "Also keep it here as bench.txt, bench.md and bench.json, after every row",
        store(save_folder, some_text)}});
  return all;
}

Status BenchFlags::check_mode(bool has_job_file) const {
  const bool sweeps = !sweep_path.empty();
  if (!sweeps && (!svg_path.empty() || !sweep_sizes.empty() || !sweep_threads.empty())) {
    return misused("--svg, --sweep-sizes and --sweep-threads go with --sweep");
  }
  if (table_folder.empty()) {
    const bool strays = !rows.empty() || markdown || !save_folder.empty();
    return strays ? Status(misused("--rows, --markdown and --save go with --table")) : Status();
  }
  if (sweeps || has_job_file) return misused("--table has workloads of its own, and takes no --sweep and no job file");
  for (const bench::Flag& given : plan) {
    const std::string_view name = given.setting->short_flag();
    if (name != "-s") return misused(fmt::format("--table has workloads of its own, and takes no {}", name));
  }
  return {};
}

}  // namespace headrace::cli
