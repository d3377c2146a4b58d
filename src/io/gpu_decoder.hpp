#pragma once

#include <deque>

#include "io/gpu_codec.hpp"
#include "io/tile_run.hpp"
#include "io/tile_tasks.hpp"

namespace headrace::io {

/// Decodes runs of tiles on a GPU as they arrive, for one thread. A run that is damaged, or that the GPU fails on, has
/// that error as its outcome by the time drain() returns. The context must be current for as long as this lives.
class GpuDecoder {
 public:
  /// A run's packed bytes in pinned memory.
  struct Arrival {
    TileRun* run = nullptr;
    std::byte* pinned = nullptr;
  };

  struct Listener {
    /// All of a run is in place, and verified.
    std::function<void(TileRun&)> decoded;
    /// The GPU is too busy, or short of memory. Call decline() on the runs that have not been sent.
    std::function<void()> gave_up;
  };

  /// It takes as many as it can get of `scratches`.
  GpuDecoder(GpuCodec& codec, size_t scratches, Listener listener = {});
  GpuDecoder(const GpuDecoder&) = delete;
  GpuDecoder& operator=(const GpuDecoder&) = delete;
  ~GpuDecoder();

  /// False if it has no memory, or the GPU is too busy. Then the CPU has to decode.
  explicit operator bool() const { return !scratches_.empty(); }
  /// Marks a run as left for the CPU.
  static void decline(TileRun& run);
  /// Whether an error of send() or decode() means only that the CPU has to decode.
  bool has_given_up() const { return has_given_up_; }

  /// Queues copies to scratch memory on `stream`, and the decoding behind them. The pinned memory is free again when
  /// the stream gets past the copies, which is sooner. Arrivals lie in rising order, and each fits in a scratch.
  Status send(std::span<const Arrival> arrivals, gpu::Stream stream);

  /// For a caller that fills scratch memory by itself.
  std::byte* scratch() const { return *scratches_.front().memory; }
  Status decode(TileRun& run, const std::byte* packed);

  /// Waits for all that has been queued.
  void drain();

 private:
  struct Scratch {
    GpuCodec::ScratchLease memory;
    uint64_t free_after = 0;  // How many launches must have ended.
  };
  struct TaskOwner {
    TileRun* run = nullptr;
    uint64_t offset = 0;
    bool is_last = false;
  };
  struct Flight {
    GpuCodec::LaunchLease launch;
    TileTasks tasks;
    std::vector<TaskOwner> owners;
  };

  Status send_together(std::span<const Arrival> arrivals, gpu::Stream stream);
  Status add_run(TileRun& run, const std::byte* packed, gpu::Stream after);
  Status add_tile(TileRun& run, const codec::Tile& tile, uint64_t address, uint64_t begin, uint64_t end,
                  gpu::Stream after);
  Status open_flight();
  Status launch(gpu::Stream after);
  Status give_up();
  void retire_oldest();

  GpuCodec& codec_;
  const Listener listener_;
  std::vector<Scratch> scratches_;
  size_t sends_ = 0;
  std::optional<Flight> filling_;
  std::deque<Flight> in_flight_;
  uint64_t retired_ = 0;
  bool has_given_up_ = false;
};

}  // namespace headrace::io
