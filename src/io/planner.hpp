#pragma once

#include <span>

#include "io/machine.hpp"
#include "io/sizing.hpp"
#include "io/stage.hpp"
#include "io/submit_cost.hpp"

namespace headrace::io {

/// Walks through a transfer's jobs one stage at a time, asking each file what route.hpp and chunk_shape.hpp need to
/// know. So the plan takes no more memory for a large transfer than for a small one.
class Planner {
 public:
  struct Rules {
    const Geometry& geometry;
    CachePolicy policy = CachePolicy::automatic;
    bool on_host = false;
    const SubmitCosts& submit_costs;
    bool mapped_writes = true;
    bool maps_new_pages = false;  ///< Whether to fill a draft through a mapping too.
  };

  Planner(std::span<Job> jobs, const Rules& rules) : jobs_(jobs), rules_(rules) {}

  /// Fills an empty stage. False if there was nothing left to put in it.
  bool fill(Stage& stage, const Sizing& sizing);

 private:
  /// What holds for the current job from the cursor up to `end`.
  struct Decision {
    uint64_t end = 0;
    Reason reason = Reason::nothing_to_move;
    bool mapped = false;
    bool on_threads = false;  ///< For direct I/O that one thread could not submit fast enough.
  };

  /// Null at the end.
  Job* current_job();
  void make_room_in_draft(Job& job) const;
  Decision decide(const Job& job, uint64_t offset);
  Decision decide_buffered_write(const Job& job, uint64_t offset, Reason reason);
  bool map_window(const Job& job, uint64_t offset, uint64_t limit);
  bool add_chunk(Stage& stage, Job& job, SlotSpace& room);
  bool fill_with_whole_jobs(Stage& stage, const Sizing& sizing, SlotSpace room);

  std::span<Job> jobs_;  // The current one first.
  const Rules rules_;
  uint64_t planned_bytes_ = 0;  // Of the current job.
  Decision decision_;
  std::shared_ptr<os::Mapping> window_;
  uint64_t window_offset_ = 0;
};

}  // namespace headrace::io
