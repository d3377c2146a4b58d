#include <liburing.h>

#include <algorithm>
#include <array>

#include "bench/libraries/libraries.hpp"
#include "bench/work/data_file.hpp"
#include "bench/work/failure.hpp"
#include "bench/work/plain_file.hpp"

namespace headrace::bench {
namespace {

struct Setting {
  bool io_uring = false;
  unsigned request_bytes = 0;
  unsigned depth = 0;
};

constexpr std::array<Setting, kDiskSettings> kSettings{{
    {.io_uring = true, .request_bytes = 256 * kKiB, .depth = 64},
    {.io_uring = true, .request_bytes = 1 * kMiB, .depth = 32},
    {.io_uring = true, .request_bytes = 4 * kMiB, .depth = 32},
    {.io_uring = false, .request_bytes = 4 * kMiB, .depth = 16},
}};

// Serves one caller's blocking calls, by cutting each into requests.
class DiskChannel : public Channel {
 public:
  DiskChannel(const std::string& path, const Workload& workload, const Setting& setting, Arena& arena)
      : file_(path, open_flags(workload)), writing_(workload.writes), setting_(setting), base_(arena.base()) {}

  std::string method() const override {
    return std::to_string(setting_.depth) + " requests of " + std::to_string(setting_.request_bytes / kKiB) +
           " KiB at a time, on " + (setting_.io_uring ? "io_uring" : "threads");
  }

 protected:
  PlainFile file_;
  bool writing_;
  Setting setting_;
  std::byte* base_;
};

class OnThreads final : public DiskChannel {
 public:
  using DiskChannel::DiskChannel;

  void move(unsigned /*caller*/, std::span<const Piece> group) override {
    const Piece& piece = group.front();
    crew_.share(piece.bytes, setting_.request_bytes, [&](unsigned, uint64_t offset, uint64_t size) {
      const std::span bytes(base_ + piece.buffer_offset + offset, size);
      writing_ ? file_.write_at(piece.file_offset + offset, bytes) : file_.read_at(piece.file_offset + offset, bytes);
    });
  }

 private:
  Crew crew_{setting_.depth};
};

class OnRing final : public DiskChannel {
 public:
  OnRing(const std::string& path, const Workload& workload, const Setting& setting, Arena& arena)
      : DiskChannel(path, workload, setting, arena) {
    const int result = io_uring_queue_init(setting.depth, &ring_, 0);
    if (result < 0) fail_errno("cannot set up io_uring", -result);
  }
  ~OnRing() override { io_uring_queue_exit(&ring_); }

  void move(unsigned /*caller*/, std::span<const Piece> group) override {
    const Piece& piece = group.front();
    uint64_t queued_bytes = 0;
    unsigned in_flight = 0;
    int error = 0;  // Stops new requests; those in flight are still waited for.
    do {
      for (; in_flight < setting_.depth && queued_bytes < piece.bytes && error == 0; ++in_flight) {
        queued_bytes += queue_request(piece, queued_bytes);
      }
      const int result = io_uring_submit_and_wait(&ring_, 1);
      if (result < 0 && result != -EINTR) fail_errno("cannot submit to io_uring", -result);
      for (io_uring_cqe* done = nullptr; io_uring_peek_cqe(&ring_, &done) == 0; --in_flight) {
        if (done->res != static_cast<int>(done->user_data)) error = done->res < 0 ? -done->res : EIO;
        io_uring_cqe_seen(&ring_, done);
      }
    } while (in_flight > 0 || (queued_bytes < piece.bytes && error == 0));
    if (error != 0) fail_errno("a request on io_uring failed or was cut short", error);
  }

 private:
  // Returns its size, which the request also carries.
  unsigned queue_request(const Piece& piece, uint64_t offset) {
    const auto size = static_cast<unsigned>(std::min<uint64_t>(setting_.request_bytes, piece.bytes - offset));
    io_uring_sqe* const request = io_uring_get_sqe(&ring_);
    io_uring_prep_rw(writing_ ? IORING_OP_WRITE : IORING_OP_READ, request, file_.descriptor(),
                     base_ + piece.buffer_offset + offset, size, piece.file_offset + offset);
    request->user_data = size;
    return size;
  }

  io_uring ring_{};
};

class Disk final : public Library {
  std::unique_ptr<Channel> open(const Paths& paths, const Workload& workload, unsigned setting_index,
                                Arena& arena) override {
    const Setting& setting = kSettings.at(setting_index);
    if (setting.io_uring) return std::make_unique<OnRing>(paths.front(), workload, setting, arena);
    return std::make_unique<OnThreads>(paths.front(), workload, setting, arena);
  }
};

}  // namespace

std::unique_ptr<Library> make_disk() { return std::make_unique<Disk>(); }

}  // namespace headrace::bench
