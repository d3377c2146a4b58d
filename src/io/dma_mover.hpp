#pragma once

#include <array>
#include <atomic>

#include "base/pool.hpp"
#include "io/kernel_delay.hpp"
#include "io/mover.hpp"
#include "io/small_copies.hpp"

namespace headrace::io {

/// What the DmaMovers of one context share.
struct DmaPool {
  /// A stream, and a slot's worth of GPU memory that only its work touches.
  struct Track {
    gpu::Stream stream = nullptr;
    void* scratch = nullptr;
  };

  /// One transfer's streams, events and memory, each made when first needed.
  struct Lane {
    std::array<Track, 2> tracks{};
    std::array<gpu::Event, kMaxStages> events{};
    std::vector<Copy> joined;
    std::vector<gpu::Piece> pieces;
  };

  gpu::Driver& driver;
  gpu::Session& session;
  KernelDelay kernel_delay{session, gpu::Probe::scatter};
  Pool<Lane> lanes;
  /// How many more tracks may get scratch memory. A refusal ends it, since the GPU is then short of memory.
  /// There is enough for the twelve transfers of a KV store. One that lacks it sends batches, which hold the driver's
  /// lock for so long that the probe takes the GPU for busy, and then all send batches.
  std::atomic<int> scratches_left = 24;
};

/// Copies by the GPU's copy engines, or by a kernel where a stage has many small pieces. The context must be current.
class DmaMover final : public Mover {
 public:
  DmaMover(DmaPool& pool, Direction direction);

  Status start(const Stage& stage, std::span<const Copy> copies) override;
  Result<bool> finished(const Stage& stage) override;
  void wait_all() noexcept override;
  bool is_slow_from_core_cache(const Job& job) const override;
  std::string_view detail(const Stage& stage) const override { return details_[stage.index]; }

 private:
  bool has_scratch(DmaPool::Track& track, const Stage& stage);
  Status enqueue(const Stage& stage, std::span<const Copy> copies, SmallCopies way, const DmaPool::Track& track);
  Status scatter(std::span<const Copy> copies, uint64_t staging_address, gpu::Stream stream);
  Status scatter_from_scratch(const Stage& stage, std::span<const Copy> copies, const DmaPool::Track& track);

  DmaPool& pool_;
  const Direction direction_;
  Pool<DmaPool::Lane>::Lease lane_;
  size_t scatters_started_ = 0;
  std::array<std::string_view, kMaxStages> details_{};
};

}  // namespace headrace::io
