#include "doctor/support.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "base/encoding.hpp"
#include "doctor/frame/judge.hpp"
#include "doctor/frame/text.hpp"
#include "doctor/paste/paste.hpp"

namespace headrace::doctor {
namespace {

std::string samples_folder() {
  const char* named = secure_getenv("HEADRACE_TEST_SAMPLES");
  return named != nullptr ? named : "";
}

}  // namespace

const Thing& Examined::thing(std::string_view kind, std::string_view name) const {
  if (const Thing* one = facts.find(kind, name)) return *one;
  throw std::out_of_range("there is no " + std::string(kind) + " named " + std::string(name));
}

const Thing& Examined::only(std::string_view kind) const {
  const std::vector<const Thing*> things = facts.all(kind);
  if (things.size() != 1) throw std::out_of_range("there are " + counted(things.size(), kind));
  return *things.front();
}

std::vector<std::string> Examined::alarms() const {
  std::vector<std::string> rules;
  for (const Finding& one : findings) {
    if (one.severity != Severity::note) rules.emplace_back(one.rule);
  }
  return rules;
}

const Finding& Examined::finding(std::string_view rule) const {
  const auto first = std::ranges::find(findings, rule, &Finding::rule);
  if (first == findings.end()) throw std::out_of_range(std::string(rule) + " found nothing");
  return *first;
}

bool Examined::found(std::string_view rule) const { return std::ranges::count(findings, rule, &Finding::rule) > 0; }

Examined examine(std::string_view text, const Brief& brief) {
  Bundle bundle;
  read_paste(as_utf8(std::string(text)), "the text", catalogue().parsers, bundle);
  return examine(std::move(bundle.facts), brief);
}

Examined examine(Facts facts, const Brief& brief) {
  Diagnosis diagnosis = judge(facts, brief, catalogue().rules);
  return {std::move(facts), std::move(diagnosis.findings), std::string(to_string(diagnosis.verdict))};
}

void DoctorSamples::SetUp() {
  if (samples_folder().empty()) GTEST_SKIP() << "HEADRACE_TEST_SAMPLES names no folder of real tools' outputs";
  ASSERT_TRUE(std::filesystem::exists(samples_folder() + "/INDEX.tsv")) << "no INDEX.tsv in " << samples_folder();
}

std::string DoctorSamples::sample_text(std::string_view name) {
  return read_whole(samples_folder().append("/").append(name));
}

RecordedHost::RecordedHost() : root_(std::filesystem::temp_directory_path() / "headrace-host-XXXXXX") {
  if (mkdtemp(root_.data()) == nullptr) throw std::runtime_error("cannot make " + root_);
}

RecordedHost::~RecordedHost() {
  std::error_code ignored;
  std::filesystem::remove_all(root_, ignored);
}

void RecordedHost::file(const std::string& path, std::string_view text) const {
  const std::filesystem::path whole = root_ + path;
  std::filesystem::create_directories(whole.parent_path());
  std::ofstream(whole, std::ios::binary) << text;
}

void RecordedHost::link(const std::string& path, const std::string& target) const {
  const std::filesystem::path whole = root_ + path;
  std::filesystem::create_directories(whole.parent_path());
  if (!std::filesystem::exists(root_ + target)) std::filesystem::create_directories(root_ + target);
  std::filesystem::create_symlink(root_ + target, whole);
}

Host RecordedHost::host() const {
  const auto run = [tools = tools_](const std::vector<std::string>& command,
                                    std::chrono::milliseconds /*limit*/) -> Result<ToolOutput> {
    const auto found = tools.find(join(command, " "));
    if (found == tools.end()) return Error{Errc::not_found, command[0] + " is not installed"};
    return ToolOutput{.text = found->second};
  };
  return {.files = os::SystemFiles(root_), .tools = run, .live = false};
}

Facts RecordedHost::collect(const Brief& brief) const {
  Facts facts;
  for (const Collector& collector : catalogue().collectors) {
    Facts own;
    collector.collect(host(), brief, own);
    facts.merge(own);
  }
  return facts;
}

std::string read_whole(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot open " + path);
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

}  // namespace headrace::doctor
