#pragma once

#include <atomic>

#include "base/crc_arithmetic.hpp"
#include "base/mutex.hpp"
#include "base/pool.hpp"
#include "headrace/backend.hpp"
#include "io/kernel_delay.hpp"
#include "io/machine.hpp"
#include "staging/block.hpp"

namespace headrace::io {

/// What one CUDA context has for decoding, encoding and checksums, all made when first needed. Its kernels share one
/// stream, so however many transfers there are, they take gpu::kCodecBlocks and one workspace. Thread-safe. The context
/// must be current.
class GpuCodec {
 public:
  /// With slots of 4 MiB, these and the workspace take 121 MiB at most.
  static constexpr int kMostScratches = 24;

  /// A list of tasks in pinned memory, and the events around the kernel that takes it.
  struct Launch {
    const staging::Block& block;
    size_t offset_bytes = 0;  ///< Of the list in the block.
    gpu::Event input_ready = nullptr;
    gpu::Event done = nullptr;

    gpu::TaskList& list() const { return *reinterpret_cast<gpu::TaskList*>(block.data() + offset_bytes); }
  };
  using LaunchLease = Pool<Launch>::Lease;
  /// A slot's worth of GPU memory, in which packed tiles wait to be decoded.
  using ScratchLease = Pool<std::byte*>::Lease;

  GpuCodec(gpu::Session& session, const staging::BlockSource& block_source, const Geometry& geometry)
      : session_(session), block_source_(block_source), geometry_(geometry) {}

  gpu::Session& session() const { return session_; }
  uint64_t scratch_bytes() const { return geometry_.slot_bytes; }

  /// False if the program's kernels keep ours waiting for so long that the CPU is quicker, or ours cannot be loaded. It
  /// may take Geometry::longest_kernel_delay to find out, beyond any time for which the driver holds up the probe.
  bool runs_promptly();
  /// For work that only the GPU can do: waits until it has just had room for a kernel, which nothing could call back.
  Status await_room(const StopCondition& stop);
  /// Makes runs_promptly() false for a while, since trying again at once would fail again.
  void hold_off();
  Result<LaunchLease> lease_launch();
  /// Empty if all are in use, or the GPU has no memory for another. It never waits.
  ScratchLease try_lease_scratch();

  // Each of these queues the first `task_count` tasks of the launch's list. After an error none of them is running.

  /// `after` is a stream on which the tiles are arriving, or null if they have.
  Status start_decoding(const Launch& launch, uint32_t task_count, gpu::Stream after);
  /// The tiles go to `packed`, end to end.
  Status start_encoding(const Launch& launch, uint32_t task_count, std::byte* packed);

  /// Waits for a launch that has been started.
  Status await(const Launch& launch);
  /// The CRC of each buffer of GPU memory, or nothing if the CPU has to compute them.
  std::optional<std::vector<uint64_t>> crcs_of(const CrcPolynomial& polynomial, std::span<const ConstBuffer> buffers);

 private:
  Status start(const Launch& launch, std::initializer_list<gpu::CodecKernel> kernels, gpu::CodecLaunch arguments,
               gpu::Stream after);
  Status set_up(bool with_workspace) HEADRACE_REQUIRES(mutex_);
  /// A launch with a list of its own, and no events yet.
  Result<std::unique_ptr<Launch>> make_launch();

  gpu::Session& session_;
  KernelDelay kernel_delay_{session_, gpu::Probe::decode};
  const staging::BlockSource block_source_;
  const Geometry& geometry_;
  std::atomic<Deadline> held_up_until_{};

  Mutex lists_mutex_;
  std::vector<std::unique_ptr<staging::Block>> list_blocks_ HEADRACE_GUARDED_BY(lists_mutex_);
  size_t list_count_ HEADRACE_GUARDED_BY(lists_mutex_) = 0;

  Pool<Launch> launches_;
  Pool<std::byte*> scratches_;
  std::atomic<int> scratch_count_ = 0;

  Mutex mutex_;  // Also keeps the kernels of one launch together.
  gpu::Stream stream_ HEADRACE_GUARDED_BY(mutex_) = nullptr;
  void* workspace_ HEADRACE_GUARDED_BY(mutex_) = nullptr;
};

/// Of the CRC-32 that tiles and Options::checksum use.
inline constexpr CrcPolynomial kGzipPolynomial{crc::kGzip.polynomial, 32};

}  // namespace headrace::io
