#include "cli/transfer_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/figures.hpp"

namespace headrace::cli {
namespace {

bool is_of_object(Route route) { return route == Route::http || route == Route::tcp || route == Route::rdma; }

}  // namespace

void Report::add_totals(uint64_t bytes, double seconds) {
  const std::string device = to_string(target_.device);
  const std::string& remark = target_.device.is_gpu() ? target_.gpu_name : target_.no_gpu_reason;
  console_.field("size", bytes < kKiB ? format_size(bytes) : fmt::format("{} ({} bytes)", format_size(bytes), bytes));
  console_.field("time", format_time(seconds));
  console_.field("speed", format_speed(bytes, seconds));
  console_.field("device", remark.empty() ? device : fmt::format("{}, {}", device, remark));

  members_.emplace_back("bytes", bytes);
  members_.emplace_back("seconds", seconds);
  members_.emplace_back("bytes_per_second", seconds > 0 ? static_cast<double>(bytes) / seconds : 0.0);
  members_.emplace_back("device", device);
  if (!remark.empty()) members_.emplace_back(target_.device.is_gpu() ? "gpu_name" : "no_gpu_reason", remark);
}

void Report::add_packing(const PackedSizes& sizes) {
  const double ratio = static_cast<double>(sizes.packed_bytes) / static_cast<double>(sizes.original_bytes);
  console_.field("ratio", fmt::format("{:.3f}: {} packed, {} unpacked", ratio, format_size(sizes.packed_bytes),
                                      format_size(sizes.original_bytes)));
  std::ranges::move(sizes.to_json(), std::back_inserter(members_));
  members_.emplace_back("ratio", ratio);
}

void Report::add_holes(uint64_t bytes) {
  if (bytes > 0) console_.field("holes", format_size(bytes) + ", which did not have to move");
  members_.emplace_back("hole_bytes", bytes);
}

void Report::add_legs(std::string_view label, std::string key, const Receipt& receipt) {
  if (receipt.legs().empty()) console_.field(label, fmt::format("none: {}", explain(Reason::nothing_to_move)));
  Json::Array legs;
  for (const Leg& leg : receipt.legs()) {
    // A file's leg names the queue that carried it, and an object's tells whether it is a fallback.
    const bool of_object = is_of_object(leg.route);
    const std::string_view detail = receipt.detail(leg.reason);
    console_.field(label, fmt::format("{}, {}{}: {}{}", to_string(leg.route), format_size(leg.bytes),
                                      of_object ? "" : fmt::format(" on {}", to_string(leg.queue)), explain(leg.reason),
                                      detail.empty() ? "" : fmt::format(" ({})", detail)));
    Json::Object members{{"route", to_string(leg.route)}};
    if (!of_object) members.emplace_back("queue", to_string(leg.queue));
    members.emplace_back("reason", to_string(leg.reason));
    if (of_object) members.emplace_back("fallback", is_fallback(leg.reason));
    members.emplace_back("bytes", leg.bytes);
    if (!detail.empty()) members.emplace_back("detail", detail);
    legs.emplace_back(std::move(members));
    direct_on_threads_ |= bypasses_cache(leg.reason) && leg.queue == Queue::threads;
  }
  members_.emplace_back(std::move(key), std::move(legs));
}

void Report::add_verified(bool verified) {
  console_.field("checksum", verified ? "verified" : "not verified: the store gave none that could be compared");
  members_.emplace_back("verified", verified);
}

void Report::add_retries(uint64_t retries) {
  if (retries > 0) console_.field("retries", std::to_string(retries));
  members_.emplace_back("retries", retries);
}

void Report::add_queue_note() {
  if (!direct_on_threads_) return;
  const Status io_uring = target_.engine.io_uring_status();
  if (io_uring) return;  // The engine preferred threads for this transfer.
  console_.field("note", "direct I/O ran on threads: " + io_uring.error().message);
  members_.emplace_back("no_io_uring_reason", io_uring.error().message);
}

void Report::add_peer_note(const File& file, const Receipt& receipt, std::string key) {
  if (std::ranges::find(receipt.legs(), Reason::peer_refused, &Leg::reason) == receipt.legs().end()) return;
  const Status peer = target_.engine.peer_status(file);
  if (peer) return;  // The refusal was of some requests, not of the file.
  console_.field("note", "no peer-to-peer DMA: " + peer.error().message);
  members_.emplace_back(std::move(key), peer.error().message);
}

void Report::add_sha256(const std::string& digest) {
  if (digest.empty()) return;
  console_.field("sha256", digest);
  members_.emplace_back("sha256", digest);
}

}  // namespace headrace::cli
