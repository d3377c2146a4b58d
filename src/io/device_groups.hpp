#pragma once

#include "io/range_table.hpp"
#include "io/runtime.hpp"
#include "io/transfer.hpp"

namespace headrace::io {

/// The part of a call's memory that is on the host, or in one CUDA context.
struct DeviceGroup {
  std::shared_ptr<GpuContext> context;  ///< Null for host memory.
  DeviceState& device_state;
  stats::Call call;
  GpuContext::Fence fence;
};

/// Waits for events of the program's.
Status await_events(gpu::Driver& driver, std::span<const CudaEvent> events, const StopCondition& stop);

/// Runs measured jobs on host memory to their end.
void run_on_host(Runtime& runtime, std::span<Job> jobs, const TransferOptions& options, stats::Call& call);

/// Groups a table's memory by CUDA context, and runs jobs on each group. It is made on the calling thread, whose CUDA
/// state it needs.
class DeviceGroups {
 public:
  DeviceGroups(Runtime& runtime, const RangeTable& table, Direction direction, bool live_stats);

  /// Finds a range's memory, and gives the device of its first byte. Call it for each range in turn.
  Result<Device> place(const ListedRange& range);
  /// Marks this thread's default streams, for wait_for_fence().
  static Status set_fence(DeviceGroup& group);

  size_t size() const { return groups_.size(); }
  DeviceGroup& operator[](size_t group) { return groups_[group]; }
  const DeviceGroup& operator[](size_t group) const { return groups_[group]; }
  /// The group of one of a range's arrays. A range whose memory was not found is in the host's group.
  size_t group_of(uint32_t range, uint32_t member = 0) const;
  bool is_in(uint32_t range, size_t group) const;
  bool is_only_in(uint32_t range, size_t group) const;

  // Any thread may call these.

  static Status wait_for_fence(const DeviceGroup& group, const StopCondition& stop);
  /// Runs measured jobs to their end.
  void run(size_t group, std::span<Job> jobs, const TransferOptions& options, stats::Call& call) const;
  /// The CRC of a group's memory, if that is on a GPU which can compute it promptly.
  std::optional<uint64_t> crc_on_gpu(size_t group, const CrcPolynomial& polynomial, ConstBuffer memory) const;

  /// Drops every reference into the runtime.
  void clear() { groups_.clear(); }

 private:
  Result<uint16_t> locate(ConstBuffer memory);
  uint16_t group_for(const std::shared_ptr<GpuContext>& context);
  Result<std::vector<uint16_t>> locate_members(const Layout& layout);
  /// Empty for a plain range, or one that could not be placed.
  std::span<const uint16_t> groups_of_members(uint32_t range) const;

  Runtime& runtime_;
  const RangeTable& table_;
  const Direction direction_;
  const bool live_stats_;
  std::vector<DeviceGroup> groups_;
  std::vector<uint16_t> first_group_of_range_;
  std::vector<Result<std::vector<uint16_t>>> groups_of_layout_;

  // The GPU allocation of the last buffer. The next one is nearly always in it too.
  struct {
    uint64_t begin = 0;
    uint64_t end = 0;
    uint16_t group = 0;
  } last_;
};

}  // namespace headrace::io
