#include "s3/client/crc_combiner.hpp"

#include <algorithm>

namespace headrace::s3 {

ExtentBuilder::ExtentBuilder(const StoredChecksum& checksum, uint64_t offset,
                             std::span<const StorageRequest::Span> spans)
    : kind_(crc_of(checksum.algorithm)), offset_(offset) {
  const uint64_t part_bytes = checksum.parts.part_bytes;
  for (const auto& [begin, size_bytes] : spans) {
    for (uint64_t at = begin; at < begin + size_bytes; at = extents_.back().end()) {
      extents_.push_back({at, std::min(begin + size_bytes - at, part_bytes - at % part_bytes)});
    }
  }
}

void ExtentBuilder::append(std::span<const std::byte> bytes) {
  const uint64_t end = offset_ + bytes.size();
  for (; next_ < extents_.size() && extents_[next_].offset < end; ++next_) {
    Extent& extent = extents_[next_];
    const uint64_t from = std::max(extent.offset, offset_);
    extent.crc = extend_crc(kind_, extent.crc, bytes.subspan(from - offset_, std::min(extent.end(), end) - from));
    if (extent.end() > end) break;
  }
  offset_ = end;
}

Status ExtentBuilder::compute_from(const StorageRequest& request) {
  for (; next_ < extents_.size(); ++next_) {
    Extent& extent = extents_[next_];
    const std::optional<uint64_t> crc = request.crc_in_place(polynomial_of(kind_), extent.offset, extent.size_bytes);
    if (!crc) {
      offset_ = extent.offset;
      return request.scan(offset_, extents_.back().end() - offset_,
                          [&](std::span<const std::byte> bytes) { append(bytes); });
    }
    extent.crc = *crc;
  }
  return {};
}

CrcCombiner::CrcCombiner(StoredChecksum checksum)
    : checksum_(std::move(checksum)),
      kind_(crc_of(checksum_.algorithm)),
      generation_(fork_generation()),
      part_crcs_(checksum_.parts.count()) {}

bool CrcCombiner::is_ours() const { return generation_ == fork_generation(); }

Comparison CrcCombiner::add(std::vector<Extent> extents, std::string prefix) {
  std::ranges::sort(extents, {}, &Extent::offset);
  const std::lock_guard lock(mutex_);
  if (!extents.empty() && extents.front().offset == 0) prefix_ = std::move(prefix);
  for (const Extent& extent : extents) {
    make_room_for(extent);
    insert(extent);
  }
  const Comparison comparison = compare();
  if (extents_.size() > kMostExtents) make_room_for({0, checksum_.parts.total_bytes});
  return comparison;
}

void CrcCombiner::insert(const Extent& extent) {
  extents_.emplace(extent.offset, extent);
  toggle(extent);
  covered_bytes_ += extent.size_bytes;
}

void CrcCombiner::make_room_for(const Extent& extent) {
  auto old = extents_.upper_bound(extent.offset);
  if (old != extents_.begin() && std::prev(old)->second.end() > extent.offset) --old;
  const bool cuts_prefix = old != extents_.end() && old->first == 0 && extent.offset > 0 && !prefix_.empty();
  for (; old != extents_.end() && old->first < extent.end(); old = extents_.erase(old)) {
    toggle(old->second);
    covered_bytes_ -= old->second.size_bytes;
  }
  if (!cuts_prefix) return;
  prefix_.resize(extent.offset);
  insert({0, extent.offset, extend_crc(kind_, 0, std::as_bytes(std::span(prefix_)))});
}

void CrcCombiner::toggle(const Extent& extent) {
  const PartPlan& parts = checksum_.parts;
  const uint64_t part = extent.offset / parts.part_bytes;
  const uint64_t following_bytes = part * parts.part_bytes + parts.size_of(part) - extent.end();
  part_crcs_[part] = combine_crcs(kind_, extent.crc, part_crcs_[part], following_bytes);
}

Comparison CrcCombiner::compare() const {
  if (covered_bytes_ < checksum_.parts.total_bytes) return Comparison::incomplete;
  std::vector<std::string> digests;
  digests.reserve(part_crcs_.size());
  for (const uint64_t crc : part_crcs_) digests.push_back(digest_of_crc(checksum_.algorithm, crc));
  return checksum_.matches(digests) ? Comparison::match : Comparison::mismatch;
}

}  // namespace headrace::s3
