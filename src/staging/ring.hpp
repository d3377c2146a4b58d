#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "base/stop.hpp"
#include "staging/block.hpp"

namespace headrace::staging {

/// The staging slots of one CUDA context, or of the host. It grows when every slot is out, up to a limit. Thread-safe.
///
/// Slots are lent in the name of a file. The last quarter of them go only to files that hold none, so a stalled file
/// cannot starve the others.
class Ring {
  struct Slot;

 public:
  struct Config {
    size_t slot_bytes = 0;
    size_t max_slots = 1;
    /// False if those who take slots may make no CUDA call. Then only grow_to() adds any.
    bool grows_on_demand = true;
  };

  /// A slot, until it is destroyed.
  class Lease {
   public:
    Lease() = default;
    explicit operator bool() const { return slot_ != nullptr; }
    std::byte* data() const { return block().data(); }
    uint64_t gpu_address() const { return block().gpu_address(); }
    const Block& block() const { return *slot_->block; }

   private:
    friend class Ring;
    explicit Lease(Slot* slot) : slot_(slot) {}

    struct Release {
      void operator()(Slot* slot) const noexcept { slot->ring.release(*slot); }
    };
    std::unique_ptr<Slot, Release> slot_;
  };

  Ring(const Supply& supply, const Config& config) : supply_(supply), config_(config) {}

  /// Gives an empty lease if there is no slot for this file just now.
  Lease try_lease(uint64_t file);
  /// Waits in line. Only for callers that hold no slot, or they could wait for each other.
  Result<Lease> lease(uint64_t file, const StopCondition& stop);

  /// Fails only if the ring is left with no slot at all.
  Status grow_to(size_t slots);

  size_t size();
  /// How many slots one file can have.
  size_t slots_per_file() const { return config_.max_slots - config_.max_slots / 4; }

 private:
  struct Slot {
    Ring& ring;
    std::unique_ptr<Block> block;
    uint64_t file = 0;  // 0 while it is free.
    int cpu = -1;       // Where it was last taken.
  };
  struct Waiter {
    uint64_t file = 0;
    Slot* slot = nullptr;
    std::condition_variable served;
  };
  using Lock = std::unique_lock<std::mutex>;

  size_t room_to_grow() const;
  bool is_entitled(uint64_t file) const;
  bool should_grow_for(uint64_t file) const;
  Slot* pop_free(uint64_t file, int cpu);
  Result<Slot*> take(Lock& lock, uint64_t file);
  Status grow(Lock& lock);
  void release(Slot& slot) noexcept;
  void serve_waiters() noexcept;

  const Supply supply_;
  const Config config_;

  std::mutex mutex_;  // Guards all below, and each slot's `file`.
  std::deque<Slot> slots_;
  std::vector<Slot*> free_;  // The longest unused first.
  std::list<Waiter*> waiters_;
  size_t growing_ = 0;
  Deadline next_growth_;  // Later than now after a refusal.
};

}  // namespace headrace::staging
