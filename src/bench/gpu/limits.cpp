// What the link and the host allow, with no library in the way. Both serve one caller's blocking calls.

#include <fcntl.h>

#include <array>
#include <utility>
#include <vector>

#include "bench/gpu/driver.hpp"
#include "bench/gpu/gpu.hpp"
#include "bench/work/plain_file.hpp"

namespace headrace::bench {
namespace {

void start_copy(std::byte* to_gpu, const std::byte* pinned, size_t bytes, const Stream& stream) {
  check(cuda().cuMemcpyHtoDAsync(gpu_address(to_gpu), pinned, bytes, stream.get()), "copy to the GPU");
}

void finish_copies(const Stream& stream) { check(cuda().cuStreamSynchronize(stream.get()), "copy to the GPU"); }

class Link final : public Channel {
 public:
  Link(const Paths& paths, const Workload& workload, Arena& arena)
      : arena_(arena), contents_(make_pinned(workload.total_bytes)) {
    if (!paths.front().empty()) PlainFile(paths.front(), O_RDONLY).read_at(0, {contents_.get(), workload.total_bytes});
  }

  void move(unsigned /*caller*/, std::span<const Piece> group) override {
    for (const Piece& piece : group) {
      const std::span bytes(contents_.get() + piece.buffer_offset, piece.bytes);
      piece.write ? arena_.load(piece.buffer_offset, bytes) : arena_.store(piece.buffer_offset, bytes);
    }
  }

  std::string method() const override { return "a copy from pinned memory"; }

 private:
  Arena& arena_;
  Pinned contents_;
};

class BareLoop final : public Channel {
 public:
  BareLoop(const Paths& paths, const Workload& /*workload*/, Arena& arena) : base_(arena.base()) {
    for (unsigned i = 0; i < kThreads; ++i) readers_.push_back({.file = PlainFile(paths.front(), O_RDONLY)});
    crew_.run([&](unsigned) { arena.attach_thread(); });
  }

  void move(unsigned /*caller*/, std::span<const Piece> group) override {
    for (const Piece& piece : group) {
      crew_.share(piece.bytes, kSlotBytes, [&](unsigned lane, uint64_t offset, uint64_t size) {
        Reader& reader = readers_[lane];
        const Slot& slot = reader.slots[reader.chunks_read++ % reader.slots.size()];
        finish_copies(slot.stream);
        reader.file.read_at(piece.file_offset + offset, {slot.memory.get(), size});
        start_copy(base_ + piece.buffer_offset + offset, slot.memory.get(), size, slot.stream);
      });
    }
    for (const Reader& reader : readers_) {
      for (const Slot& slot : reader.slots) finish_copies(slot.stream);
    }
  }

  std::string method() const override {
    return std::to_string(kThreads) + " threads, each with two pinned slots of " + std::to_string(kSlotBytes / kMiB) +
           " MiB";
  }

 private:
  static constexpr unsigned kThreads = 12;
  static constexpr uint64_t kSlotBytes = 4 * kMiB;

  struct Slot {
    Pinned memory = make_pinned(kSlotBytes);
    Stream stream = make_stream();
  };

  struct Reader {
    PlainFile file;
    std::array<Slot, 2> slots{};  // One is read into while the other is copied.
    size_t chunks_read = 0;
  };

  std::byte* base_;
  std::vector<Reader> readers_;
  Crew crew_{kThreads};
};

template <typename ChannelType>
class Limit final : public Library {
  std::unique_ptr<Channel> open(const Paths& paths, const Workload& workload, unsigned /*setting*/,
                                Arena& arena) override {
    return std::make_unique<ChannelType>(paths, workload, arena);
  }
};

}  // namespace

std::unique_ptr<Library> make_link() { return std::make_unique<Limit<Link>>(); }
std::unique_ptr<Library> make_bare_loop() { return std::make_unique<Limit<BareLoop>>(); }

}  // namespace headrace::bench
