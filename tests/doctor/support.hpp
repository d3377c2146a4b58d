#pragma once

#include <gmock/gmock.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "doctor/catalogue.hpp"

namespace headrace::doctor {

/// Text as `doctor --from` reads and judges it, with every parser and rule.
struct Examined {
  Facts facts;
  std::vector<Finding> findings;  ///< The likeliest cause first.
  std::string verdict;            ///< "healthy", "warning", "fault" or "unknown".

  /// Throws if it is absent.
  const Thing& thing(std::string_view kind, std::string_view name) const;
  /// The one thing of the kind. Throws unless there is exactly one.
  const Thing& only(std::string_view kind) const;
  /// The ids of the warnings and faults, in order.
  std::vector<std::string> alarms() const;
  /// The rule's first finding, notes included. Throws if there is none.
  const Finding& finding(std::string_view rule) const;
  bool found(std::string_view rule) const;
};

Examined examine(std::string_view text, const Brief& brief = {});
Examined examine(Facts facts, const Brief& brief = {});

/// Tests on the published outputs in the folder that $HEADRACE_TEST_SAMPLES names. They skip without it.
class DoctorSamples : public testing::Test {
 protected:
  void SetUp() override;
  /// "ibstat/two-ports-down.txt"
  static std::string sample_text(std::string_view name);
  static Examined sample(std::string_view name, const Brief& brief = {}) { return examine(sample_text(name), brief); }
};

/// A scratch folder that stands for "/", and the tools installed in it.
class RecordedHost {
 public:
  RecordedHost();
  RecordedHost(const RecordedHost&) = delete;
  RecordedHost& operator=(const RecordedHost&) = delete;
  ~RecordedHost();

  /// Both make the folders on the way. `target` is a path in the tree.
  void file(const std::string& path, std::string_view text) const;
  void link(const std::string& path, const std::string& target) const;
  /// `command` is the words joined by spaces. Any other is not installed.
  void tool(const std::string& command, std::string output) { tools_[command] = std::move(output); }

  Host host() const;
  /// One reading by every collector, in this process. Merge two for a rise.
  Facts collect(const Brief& brief = {}) const;

 private:
  std::string root_;
  ByName<std::string> tools_;
};

std::string read_whole(const std::string& path);

}  // namespace headrace::doctor
