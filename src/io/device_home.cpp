#include "io/device_home.hpp"

#include <algorithm>

namespace headrace::io {

staging::Ring::Config DeviceHome::ring_config(uint64_t eighths) const {
  const Geometry& geometry = node.machine().geometry;
  const uint64_t slots = budget.limit_bytes() / 8 * eighths / geometry.slot_bytes;
  return {.slot_bytes = geometry.slot_bytes, .max_slots = std::clamp<uint64_t>(slots, 1, geometry.max_slots)};
}

void DeviceHome::count(const stats::Call& call, std::span<const Job> jobs) noexcept {
  stats::Tally tally;
  std::optional<stats::Posting> posting;
  if (call.is_counted()) posting.emplace(call);
  for (const Job& job : jobs) {
    tally.add(*job.outcome);
    if (posting) posting->add(job.file, *job.outcome);
  }
  counters.add(call.direction(), tally);
}

void DeviceHome::count(const stats::Call& call, os::OpenFile& file, const Receipt& receipt) noexcept {
  counters.add(call.direction(), receipt.legs().front());
  if (call.is_counted()) stats::Posting(call).add(&file, receipt);
}

}  // namespace headrace::io
