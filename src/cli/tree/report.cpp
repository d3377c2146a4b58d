#include "cli/tree/report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/figures.hpp"
#include "cli/progress.hpp"
#include "cli/transfer_report.hpp"
#include "headrace/units.hpp"

namespace headrace::cli {
namespace {

constexpr int kBarColumns = 20;

std::string count_of_files(uint64_t count) { return fmt::format("{} file{}", count, count == 1 ? "" : "s"); }

}  // namespace

TreeReport::TreeReport(Console& console, const Target& target, const TreeCounters& counters, bool dry_run,
                       const Conversion* conversion)
    : console_(console), target_(target), counters_(counters), dry_run_(dry_run), conversion_(conversion) {
  if (console_.wants_json()) console_.page(R"({"files":[)");
}

void TreeReport::add(const std::deque<FileOutcome>& outcomes) {
  std::string json;
  for (const FileOutcome& outcome : outcomes) {
    if (console_.wants_json()) json += (done_files_ > 0 ? "," : "") + to_text(json_of(outcome));
    count(outcome);
    tell(outcome);
  }
  if (!json.empty()) console_.page(json);
}

std::string_view TreeReport::name_of(FileOutcome::Kind kind) const {
  constexpr std::array<std::string_view, 4> kNames = {"copied", "would_copy", "skipped", "failed"};
  return kind == FileOutcome::Kind::converted ? conversion_->done_word() : kNames[static_cast<size_t>(kind)];
}

Json TreeReport::json_of(const FileOutcome& outcome) const {
  Json::Object members{{"source", outcome.source.printable()},
                       {"destination", outcome.destination.printable()},
                       {"outcome", name_of(outcome.kind)}};
  if (outcome.kind == FileOutcome::Kind::failed) {
    members.emplace_back("error", to_json(outcome.error));
    return members;
  }
  members.emplace_back("bytes", outcome.size_bytes);
  if (outcome.kind == FileOutcome::Kind::converted) {
    std::ranges::move(outcome.sizes.to_json(), std::back_inserter(members));
  }
  if (outcome.verified) members.emplace_back("verified", *outcome.verified);
  if (!outcome.sha256.empty()) members.emplace_back("sha256", outcome.sha256);
  return members;
}

void TreeReport::count(const FileOutcome& outcome) {
  ++done_files_;
  Total& total = totals_[static_cast<size_t>(outcome.kind)];
  ++total.files;
  total.bytes += outcome.size_bytes;
  if (outcome.kind == FileOutcome::Kind::failed && !first_error_) first_error_ = outcome.error;
  converted_.original_bytes += outcome.sizes.original_bytes;
  converted_.packed_bytes += outcome.sizes.packed_bytes;
  if (outcome.kind != FileOutcome::Kind::copied) return;
  read_.add(outcome.read);
  written_.add(outcome.written);
  if (outcome.verified) verified_ = verified_.value_or(true) && *outcome.verified;
}

void TreeReport::tell(const FileOutcome& outcome) {
  if (outcome.kind == FileOutcome::Kind::failed) {
    console_.complain(outcome.error);
  } else if (outcome.kind == FileOutcome::Kind::would_copy) {
    console_.line(fmt::format("would copy {} -> {}", outcome.source, outcome.destination));
  } else if (!outcome.sha256.empty()) {
    console_.line(fmt::format("{}  {}", outcome.sha256, outcome.destination));
  }
}

void TreeReport::draw() {
  const auto now = Clock::now();
  if (now - last_drawn_ < kDrawInterval) return;
  last_drawn_ = now;
  const uint64_t moved_bytes = counters_.moved_bytes;
  const uint64_t done_bytes = moved_bytes + counters_.unmoved_bytes;
  const uint64_t found_bytes = std::max<uint64_t>(counters_.found_bytes, done_bytes);
  const double share = found_bytes > 0 ? static_cast<double>(done_bytes) / static_cast<double>(found_bytes) : 0;
  const std::string_view more = counters_.found_all ? "" : "+";
  console_.status(fmt::format("[{:{}}] {:3}% of {}{}, {}, {} of {}{} files",
                              std::string(static_cast<size_t>(share * kBarColumns), '#'), kBarColumns,
                              static_cast<int>(100 * share), format_size(found_bytes), more,
                              format_speed(moved_bytes, seconds()), done_files_, counters_.found_files.load(), more));
}

bool TreeReport::conclude(std::string_view sources, const Url& destination, const Status& ending) {
  console_.status("");
  if (!ending) console_.complain(ending.error());
  const std::optional<Error> error = ending ? first_error_ : ending.error();
  Json::Object members{{"ok", !error}, {"destination", destination.printable()}, {"dry_run", dry_run_}};
  if (error) members.emplace_back("error", to_json(*error));
  console_.heading(fmt::format("{} -> {}{}", sources, destination, dry_run_ ? " (dry run)" : ""));
  std::ranges::move(add_totals(), std::back_inserter(members));
  if (console_.wants_json()) console_.page("]," + to_text(std::move(members)).substr(1) + '\n');
  return !error;
}

Json::Object TreeReport::add_totals() {
  using Kind = FileOutcome::Kind;
  const Kind main = dry_run_ ? Kind::would_copy : Kind::copied;
  const Total& copied = total(main);
  const Total& skipped = total(Kind::skipped);
  const Total& failed = total(Kind::failed);
  console_.field(dry_run_ ? "to copy" : "copied",
                 fmt::format("{}, {}", count_of_files(copied.files), format_size(copied.bytes)));
  if (skipped.files > 0) {
    console_.field("skipped", fmt::format("{}, {}: the same bytes are there already", count_of_files(skipped.files),
                                          format_size(skipped.bytes)));
  }
  if (failed.files > 0) console_.field("failed", count_of_files(failed.files));

  Json::Object members{{std::string(name_of(main)), copied.files},
                       {"skipped", skipped.files},
                       {"skipped_bytes", skipped.bytes},
                       {"failed", failed.files}};
  if (conversion_ != nullptr) return add_conversion(std::move(members));
  if (dry_run_ || copied.files == 0) {
    members.emplace_back("bytes", copied.bytes);
    return members;
  }
  Report report(console_, target_, std::move(members));
  report.add_totals(copied.bytes, seconds());
  report.add_holes(copied.bytes - read_.bytes());
  report.add_legs("read", "read_legs", read_);
  report.add_legs("write", "write_legs", written_);
  if (verified_) {
    report.add_verified(*verified_);
    report.add_retries(read_.retries() + written_.retries());
  }
  report.add_queue_note();
  return report.take_members();
}

Json::Object TreeReport::add_conversion(Json::Object members) {
  const uint64_t files = total(FileOutcome::Kind::converted).files;
  const bool found_none = files == 0 && !first_error_ && done_files_ > 0 && done_files_ == counters_.found_files;
  console_.field("weights", fmt::format("{} {}{}", count_of_files(files), conversion_->done_word(),
                                        found_none ? ": no name ends in .safetensors" : ""));
  members.emplace_back(conversion_->done_word(), files);
  if (files == 0) return members;
  Report report(console_, conversion_->target, std::move(members));
  report.add_packing(converted_);
  report.add_totals(converted_.original_bytes + total(FileOutcome::Kind::copied).bytes, seconds());
  return report.take_members();
}

double TreeReport::seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

}  // namespace headrace::cli
