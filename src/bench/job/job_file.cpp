#include "bench/job/job_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <climits>
#include <utility>
#include <vector>

#include "base/encoding.hpp"
#include "base/text.hpp"
#include "bench/job/settings.hpp"

namespace headrace::bench {
namespace {

Error malformed(std::string message) { return {Errc::invalid_argument, std::move(message)}; }
Error on_line(size_t number, const Error& error) { return within(fmt::format("line {}", number), error); }

Result<std::string> decode(std::string_view saved) {
  std::string bytes = as_utf8(std::string(saved));
  if (bytes.find('\0') != std::string::npos) return malformed("it is not text; to test a data file, put -f before it");
  return bytes;
}

// Within a line, a comment begins only after a space, so that a path may hold a '#'.
std::string_view without_comment(std::string_view line) {
  line = trim(line);
  if (line.starts_with('#') || line.starts_with(';')) return {};
  bool quoted = false;
  for (size_t i = 1; i < line.size(); ++i) {
    quoted ^= line[i] == '"';
    if (!quoted && line[i] == '#' && (line[i - 1] == ' ' || line[i - 1] == '\t')) return trim(line.substr(0, i));
  }
  return line;
}

// $NAME or ${NAME}. What they stand for is not expanded again.
Result<std::string> expand(std::string_view text, const Variables& variables) {
  std::string expanded;
  for (size_t dollar = text.find('$'); dollar != std::string_view::npos; dollar = text.find('$')) {
    expanded += text.substr(0, dollar);
    text.remove_prefix(dollar + 1);
    const bool braced = text.starts_with('{');
    text.remove_prefix(braced ? 1 : 0);
    const auto is_of_name = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
    const std::string name(text.begin(), std::ranges::find_if_not(text, is_of_name));
    text.remove_prefix(name.size());
    if (name.empty() || (braced && !text.starts_with('}'))) return malformed("write a variable as $NAME or ${NAME}");
    text.remove_prefix(braced ? 1 : 0);
    const char* const value = variables(name.c_str());
    if (value == nullptr) return malformed(fmt::format("the variable {} is not set", name));
    expanded += value;
    if (expanded.size() > PATH_MAX) return malformed("the value is too long");
  }
  return expanded.append(text);
}

struct Assignment {
  size_t line = 0;
  const Setting* setting = nullptr;
  std::string value;
};

struct Section {
  size_t line = 0;
  std::string name;
  std::vector<Assignment> assignments;

  bool sets(std::string_view key) const {
    return std::ranges::any_of(assignments, [&](const Assignment& one) { return one.setting->key == key; });
  }
};

class Reader {
 public:
  explicit Reader(const Variables& variables) : variables_(variables) {}

  Status read_line(size_t number, std::string_view line) {
    if (line.empty()) return {};
    return line.starts_with('[') ? begin_section(number, line) : read_assignment(number, line);
  }

  Result<Plan> finish() const {
    Plan plan;
    Job defaults;
    if (Status applied = apply(global_, plan.traffic, defaults); !applied) return applied.error();
    if (jobs_.empty()) return malformed("it has no job; add a section such as [job1], with a filename or a directory");
    for (const Section& section : jobs_) {
      Job& job = plan.jobs.emplace_back(defaults);
      job.name = section.name;
      if (Status applied = apply(section, plan.traffic, job); !applied) return applied.error();
      // As in gdsio, a job's own size is a length, and that of [global] is where the range ends.
      if (section.sets("size")) job.size_bytes = std::exchange(job.end_bytes, defaults.end_bytes);
      if (job.target.str().empty()) {
        return on_line(section.line, malformed(fmt::format("[{}] has no filename and no directory", section.name)));
      }
    }
    return plan;
  }

 private:
  Status begin_section(size_t number, std::string_view line) {
    if (!line.ends_with(']')) return malformed("a section's name ends with ']'");
    const std::string name(trim(line.substr(1, line.size() - 2)));
    if (normalise(name) == "global") {
      current_ = &global_;
      return {};
    }
    if (jobs_.size() == kMaxJobs) return malformed(fmt::format("there are more than {} jobs", kMaxJobs));
    current_ = &jobs_.emplace_back(Section{number, name});
    return {};
  }

  Status read_assignment(size_t number, std::string_view line) {
    if (line.find('=') == std::string_view::npos) {
      return malformed(fmt::format("'{:.60}' is neither KEY=VALUE nor a [section]", line));
    }
    const std::string key = normalise(take_until(line, '='));
    if (current_ == nullptr) return malformed(fmt::format("{:.60} stands before any section; put [global] first", key));
    if (key == "name") return {};
    const auto setting = std::ranges::find(all_settings(), key, &Setting::key);
    if (setting == all_settings().end()) return malformed(fmt::format("unknown key '{:.60}'", key));
    if (setting->scope == Setting::Scope::all && current_ != &global_) {
      return malformed(fmt::format("{} holds for all jobs; move it to [global]", key));
    }
    const Result<std::string> value = expand(unquoted(trim(line)), variables_);
    if (!value) return within(key, value.error());
    return add({number, &*setting, *value});
  }

  Status add(Assignment assignment) {
    const Setting& setting = *assignment.setting;
    for (const Assignment& earlier : current_->assignments) {
      const bool both_targets = setting.scope == Setting::Scope::target && earlier.setting->scope == setting.scope;
      if (earlier.setting != &setting && !both_targets) continue;
      if (earlier.setting == &setting && earlier.value == assignment.value) return {};
      return malformed(fmt::format("{} contradicts {} on line {}", setting.key, earlier.setting->key, earlier.line));
    }
    current_->assignments.push_back(std::move(assignment));
    return {};
  }

  static Status apply(const Section& section, Traffic& traffic, Job& job) {
    for (const auto& [line, setting, value] : section.assignments) {
      const Status applied = setting->apply(value, traffic, job);
      if (!applied) return on_line(line, within(setting->key, applied.error()));
    }
    return {};
  }

  const Variables& variables_;
  Section global_;
  std::vector<Section> jobs_;
  Section* current_ = nullptr;
};

}  // namespace

Result<Plan> parse_job_file(std::string_view bytes, const Variables& variables) {
  const Result<std::string> text = decode(bytes);
  if (!text) return text.error();
  Reader reader(variables);
  std::string_view rest = *text;
  for (size_t number = 1; !rest.empty(); ++number) {
    const Status read = reader.read_line(number, without_comment(take_line(rest)));
    if (!read) return on_line(number, read.error());
  }
  return reader.finish();
}

}  // namespace headrace::bench
