#pragma once

#include <array>
#include <optional>

#include "headrace/engine.hpp"

namespace headrace::safetensors {

/// Writes a draft from its start to its end, in the background, from memory that it lends to be filled. It has two
/// buffers, of which one fills while the other drains. It writes only whole pages of a file or whole parts of an
/// object, and moves what is left over to the start of the other buffer.
///
/// The last bytes are written by finish() and no sooner, since that write may be what publishes an object. For one
/// thread. Nothing is in flight once it is destroyed.
class Appender {
 public:
  struct Sizes {
    uint64_t step_bytes = 0;  ///< Of the room that it lends.
    uint64_t most_bytes = 0;  ///< Of all that it will get.
  };

  /// `draft` is an empty file, or an object of just the size that will be appended.
  Appender(Engine engine, File draft, Device device, Sizes sizes, Options options);

  /// Memory for the next bytes. It is aligned to 16 bytes if the count of those so far is.
  Result<Buffer> room();
  /// Says how much of the last room() has been filled.
  void advance(uint64_t size_bytes) { filled_bytes_ += size_bytes; }
  /// For bytes of any length on the host.
  Status append(std::span<const std::byte> bytes);
  /// Writes what is left, and waits for it all.
  Status finish();

  uint64_t size_bytes() const { return offset_ + filled_bytes_; }

 private:
  struct Side {
    Memory memory;
    std::optional<Operation> write;  // After the memory, so that it ends first.
  };

  static constexpr uint64_t kAlignment = 16;

  /// How far into the buffer its bytes begin, so that they are aligned as in the draft. A part may have any length.
  uint64_t lead_bytes() const { return offset_ % kAlignment; }
  bool is_sized_file() const { return draft_.storage() == nullptr && !draft_.sequential(); }
  Side& filling() { return sides_[turn_ % 2]; }
  Side& draining() { return sides_[(turn_ + 1) % 2]; }
  Status make_ready(Side& side) const;
  Status start_write(uint64_t size_bytes);
  Status lengthen_to(uint64_t end);

  const Engine engine_;
  const File draft_;
  const Device device_;
  const Sizes sizes_;
  Options options_;
  uint64_t unit_bytes_ = 0;   // Each write but the last is a multiple of this.
  uint64_t batch_bytes_ = 0;  // A buffer is written once it holds this much.

  uint64_t turn_ = 0;
  uint64_t offset_ = 0;  // In the draft, of the buffer that is filling.
  uint64_t filled_bytes_ = 0;
  uint64_t length_bytes_ = 0;  // Of the file, which runs ahead of the writes.
  std::array<Side, 2> sides_;
};

}  // namespace headrace::safetensors
