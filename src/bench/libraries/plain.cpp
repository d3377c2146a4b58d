// What a program does without a library: gdsio's transfer types 1 to 4.

#include <fcntl.h>

#include <optional>

#include "bench/gpu/gpu.hpp"
#include "bench/libraries/libraries.hpp"
#include "bench/work/data_file.hpp"
#include "bench/work/plain_file.hpp"

namespace headrace::bench {
namespace {

class PlainChannel final : public Channel {
 public:
  PlainChannel(const std::string& path, const Workload& workload, PlainSetting setting, Arena& arena)
      : file_(path, open_flags(workload)),
        direct_(workload.cache == Cache::direct),
        setting_(setting),
        arena_(arena),
        slot_bytes_(workload.total_bytes) {
    if (direct_ && workload.unaligned) buffered_.emplace(path, open_flags(workload) & ~O_DIRECT);
    if (setting == in_place) return;
    const MemoryKind kind = workload.device.is_gpu() ? MemoryKind::pinned : MemoryKind::heap;
    bounce_ = make_arena(workload.device, slot_bytes_ * bounce_slots(setting), kind);
  }

  void move(unsigned /*caller*/, std::span<const Piece> group) override {
    const Piece& piece = group.front();
    const std::span bytes(bounce_ ? next_slot() : arena_.base() + piece.buffer_offset, piece.bytes);
    const bool through_cache = buffered_ && (piece.file_offset | piece.bytes) % kPageBytes != 0;
    used_cache_ |= through_cache;
    const PlainFile& file = through_cache ? *buffered_ : file_;
    if (piece.write) {
      if (bounce_) arena_.load(piece.buffer_offset, bytes);
      return file.write_at(piece.file_offset, bytes);
    }
    file.read_at(piece.file_offset, bytes);
    if (setting_ == copied) arena_.store(piece.buffer_offset, bytes);
    if (setting_ != copied_behind) return;
    arena_.finish_stores();  // That of the other slot, which the next read will take.
    arena_.start_store(piece.buffer_offset, bytes);
  }

  void settle() override {
    if (setting_ == copied_behind) arena_.finish_stores();
  }

  std::string method() const override {
    return std::string("system calls ") + (direct_ ? "with O_DIRECT" : "through the page cache") +
           (bounce_ ? ", and a copy" : "") + (used_cache_ ? " + unaligned pieces through the page cache" : "");
  }

 private:
  std::byte* next_slot() { return bounce_->base() + (setting_ == copied_behind ? moves_++ % 2 * slot_bytes_ : 0); }

  PlainFile file_;
  std::optional<PlainFile> buffered_;  // For what O_DIRECT would refuse.
  bool direct_;
  bool used_cache_ = false;
  PlainSetting setting_;
  Arena& arena_;
  uint64_t slot_bytes_;
  uint64_t moves_ = 0;
  std::unique_ptr<Arena> bounce_;
};

class Plain final : public Library {
  std::unique_ptr<Channel> open(const Paths& paths, const Workload& workload, unsigned setting, Arena& arena) override {
    return std::make_unique<PlainChannel>(paths.front(), workload, static_cast<PlainSetting>(setting), arena);
  }
};

}  // namespace

std::unique_ptr<Library> make_plain() { return std::make_unique<Plain>(); }

}  // namespace headrace::bench
