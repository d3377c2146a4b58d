#include "tensors/appender.hpp"

#include <algorithm>

#include "base/align.hpp"
#include "headrace/backend.hpp"
#include "headrace/units.hpp"

namespace headrace::safetensors {
namespace {

constexpr uint64_t kDirectUnitBytes = 4 * kKiB;
// Writes that extend a file run one after another, and resizing it waits for those in flight. So it grows in long
// steps.
constexpr uint64_t kGrowthBytes = kGiB;

Status await_write(std::optional<Operation>& write) {
  const Result<Receipt> written = write ? total_of(write->wait()) : Receipt();
  write.reset();
  return written ? Status() : written.error();
}

}  // namespace

Appender::Appender(Engine engine, File draft, Device device, Sizes sizes, Options options)
    : engine_(std::move(engine)),
      draft_(std::move(draft)),
      device_(device),
      sizes_(sizes),
      options_(std::move(options)) {
  if (const Storage* object = draft_.storage()) {
    // The two buffers together have a part for each connection.
    const Storage::Traits& traits = object->traits();
    unit_bytes_ = std::min(traits.request_bytes, traits.size_bytes);
    batch_bytes_ = std::min(unit_bytes_ * divide_up(traits.parallel_requests, 2), traits.size_bytes);
  } else {
    unit_bytes_ = kDirectUnitBytes;
    batch_bytes_ = std::max(unit_bytes_, sizes_.step_bytes / 2);
    // The disk then works while the bytes are made, and not only at the sync.
    if (options_.cache.value_or(engine_.settings().cache) == CachePolicy::automatic) {
      options_.cache = CachePolicy::bypass;
    }
  }
}

Result<Buffer> Appender::room() {
  if (filled_bytes_ >= batch_bytes_) {
    const uint64_t whole_bytes = align_down(filled_bytes_, unit_bytes_);
    std::vector<std::byte> left_over(filled_bytes_ - whole_bytes);
    Status status = filling().memory.copy_to_host(lead_bytes() + whole_bytes, left_over);
    if (status) status = start_write(whole_bytes);
    if (status) status = make_ready(draining());
    if (status) status = draining().memory.copy_from_host(lead_bytes(), left_over);
    if (!status) return status.error();
    ++turn_;
  }
  if (Status ready = make_ready(filling()); !ready) return ready.error();
  return filling().memory.buffer(lead_bytes() + filled_bytes_, sizes_.step_bytes);
}

Status Appender::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const Result<Buffer> lent = room();
    if (!lent) return lent.error();
    const std::span piece = bytes.first(std::min(bytes.size(), lent->size));
    if (Status copied = filling().memory.copy_from_host(lead_bytes() + filled_bytes_, piece); !copied) return copied;
    advance(piece.size());
    bytes = bytes.subspan(piece.size());
  }
  return {};
}

Status Appender::finish() {
  Status status = start_write(filled_bytes_);
  if (status) status = await_write(draining().write);
  if (status) status = await_write(filling().write);
  return status && length_bytes_ > offset_ ? draft_.resize(offset_) : status;
}

Status Appender::make_ready(Side& side) const {
  if (side.memory.size() > 0) return await_write(side.write);
  Result<Memory> memory = engine_.allocate(device_, kAlignment + batch_bytes_ + sizes_.step_bytes);
  if (!memory) return memory.error();
  side.memory = *std::move(memory);
  return {};
}

Status Appender::start_write(uint64_t size_bytes) {
  if (Status ended = draft_.sequential() ? await_write(draining().write) : Status(); !ended) return ended;
  if (Status sized = lengthen_to(offset_ + size_bytes); !sized) return sized;
  filling().write = engine_.start_write(draft_, offset_, filling().memory.buffer(lead_bytes(), size_bytes), options_);
  offset_ += size_bytes;
  filled_bytes_ -= size_bytes;
  return {};
}

Status Appender::lengthen_to(uint64_t end) {
  if (!is_sized_file() || end <= length_bytes_) return {};
  length_bytes_ = std::max(end, std::min(end + kGrowthBytes, sizes_.most_bytes));
  if (draft_.resize(length_bytes_)) return {};
  length_bytes_ = end;  // The disk may have room for the file, if not for the step.
  return draft_.resize(end);
}

}  // namespace headrace::safetensors
