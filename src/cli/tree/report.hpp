#pragma once

#include <array>
#include <deque>

#include "cli/console.hpp"
#include "cli/target.hpp"
#include "cli/tree/item.hpp"

namespace headrace::cli {

/// Tells of a copy of many files: each file as it ends, one progress bar, and the totals. Even the JSON is printed as
/// it goes, so nothing here grows with the count. For the console's thread. It borrows its arguments.
class TreeReport {
 public:
  /// `conversion` is null for a plain copy.
  TreeReport(Console& console, const Target& target, const TreeCounters& counters, bool dry_run,
             const Conversion* conversion);

  void add(const std::deque<FileOutcome>& outcomes);
  /// Cheap, so call it often.
  void draw();
  /// `ending` is what kept the copy as a whole from finishing, if anything did. Returns whether all went well.
  bool conclude(std::string_view sources, const Url& destination, const Status& ending);

 private:
  struct Total {
    uint64_t files = 0;
    uint64_t bytes = 0;
  };

  std::string_view name_of(FileOutcome::Kind kind) const;
  Json json_of(const FileOutcome& outcome) const;
  void count(const FileOutcome& outcome);
  void tell(const FileOutcome& outcome);
  Json::Object add_totals();
  Json::Object add_conversion(Json::Object members);
  const Total& total(FileOutcome::Kind kind) const { return totals_[static_cast<size_t>(kind)]; }
  double seconds() const;

  Console& console_;
  const Target& target_;
  const TreeCounters& counters_;
  const bool dry_run_;
  const Conversion* const conversion_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point last_drawn_ = start_;

  uint64_t done_files_ = 0;
  std::array<Total, 5> totals_{};  // By kind.
  PackedSizes converted_;
  Receipt read_;
  Receipt written_;
  std::optional<bool> verified_;
  std::optional<Error> first_error_;
};

}  // namespace headrace::cli
