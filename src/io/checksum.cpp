#include "io/checksum.hpp"

#include <utility>

#include "base/crc_arithmetic.hpp"
#include "os/crc32.hpp"

namespace headrace::io {

void PartialCrc::add(PartialCrc other) {
  if (other.end < end) std::swap(*this, other);
  crc = static_cast<uint32_t>(crc::shifted<crc::kGzip>(crc, other.end - end)) ^ other.crc;
  end = other.end;
}

void PartialCrc::add(uint64_t position, std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  if (position != end) return add({os::extend_crc32(0, bytes), position + bytes.size()});
  crc = os::extend_crc32(crc, bytes);
  end += bytes.size();
}

void PartialCrc::add(const Segment& segment, const std::byte* first_row) {
  if (segment.stride_bytes == segment.row_bytes) return add(segment.position, {first_row, segment.size_bytes()});
  for (uint64_t row = 0; row < segment.rows; ++row) {
    add(segment.position + row * segment.row_bytes, {first_row + row * segment.stride_bytes, segment.row_bytes});
  }
}

RangeChecksums::RangeChecksums(size_t ranges) : available_(os::load_crc32()), sums_(ranges) {}

void RangeChecksums::add(uint32_t range, PartialCrc part) {
  const MutexLock lock(mutex_);
  sums_[range].add(part);
}

void RangeChecksums::finish(uint32_t range, Result<Receipt>& outcome) {
  const MutexLock lock(mutex_);
  const PartialCrc sum = std::exchange(sums_[range], {});
  if (outcome) outcome->set_crc32(sum.crc);
}

void RequestChecksums::add(std::span<const Segment> segments, uint64_t offset, std::span<const std::byte> bytes) {
  const uint64_t end = offset + bytes.size();
  if (offset > next_offset_ || end <= next_offset_) return;
  slice_run(segments, next_offset_, end, [&](const Segment& part) {
    if (parts_.empty() || parts_.back().first != part.range) parts_.emplace_back(part.range, PartialCrc());
    parts_.back().second.add(part, bytes.data() + (part.offset - offset));
  });
  next_offset_ = end;
}

void RequestChecksums::add(uint32_t range, PartialCrc part, uint64_t end) {
  parts_.emplace_back(range, part);
  next_offset_ = end;
}

void RequestChecksums::add_to(RangeChecksums& checksums) const {
  for (const auto& [range, part] : parts_) checksums.add(range, part);
}

}  // namespace headrace::io
