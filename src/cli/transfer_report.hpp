#pragma once

#include <string>

#include "cli/console.hpp"
#include "cli/conversion.hpp"
#include "cli/target.hpp"

namespace headrace::cli {

/// The outcome of one transfer. Each fact is printed for people at once, and kept for the JSON.
class Report {
 public:
  Report(Console& console, const Target& target, Json::Object members)
      : console_(console), target_(target), members_(std::move(members)) {}

  void add_totals(uint64_t bytes, double seconds);
  /// Both sizes and their ratio.
  void add_packing(const PackedSizes& sizes);
  void add_holes(uint64_t bytes);
  void add_legs(std::string_view label, std::string key, const Receipt& receipt);
  /// Whether an object's checksum vouches for the bytes.
  void add_verified(bool verified);
  void add_retries(uint64_t retries);
  /// Says why `file` was staged, if the peer route refused a leg of its `receipt`.
  void add_peer_note(const File& file, const Receipt& receipt, std::string key);
  /// Says why direct I/O ran on threads, if any leg so far did.
  void add_queue_note();
  /// Nothing if `digest` is empty.
  void add_sha256(const std::string& digest);

  Json::Object take_members() { return std::move(members_); }

 private:
  Console& console_;
  const Target& target_;
  Json::Object members_;
  bool direct_on_threads_ = false;
};

}  // namespace headrace::cli
