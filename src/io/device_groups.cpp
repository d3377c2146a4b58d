#include "io/device_groups.hpp"

#include <algorithm>

#include "base/align.hpp"
#include "io/peer_transfer.hpp"

namespace headrace::io {

Status await_events(gpu::Driver& driver, std::span<const CudaEvent> events, const StopCondition& stop) {
  for (CudaEvent event : events) {
    for (os::Spinner spinner(std::chrono::microseconds(100));; spinner.spin_or_nap()) {
      const Result<bool> happened = driver.has_happened(event);
      if (!happened) return happened.error();
      if (*happened) break;
      if (const std::optional<Errc> why = stop.check()) return stop_error(*why);
    }
  }
  return {};
}

void run_on_host(Runtime& runtime, std::span<Job> jobs, const TransferOptions& options, stats::Call& call) {
  HostMover mover;
  run_transfer(jobs, {runtime.host().device, runtime.host().node, runtime.host_ring(), mover, call}, options);
}

DeviceGroups::DeviceGroups(Runtime& runtime, const RangeTable& table, Direction direction, bool live_stats)
    : runtime_(runtime), table_(table), direction_(direction), live_stats_(live_stats) {
  first_group_of_range_.reserve(table.ranges.size());
  groups_of_layout_.reserve(table.layouts.size());
  for (const std::shared_ptr<const Layout>& layout : table.layouts)
    groups_of_layout_.push_back(locate_members(*layout));
}

Result<Device> DeviceGroups::place(const ListedRange& range) {
  Result<uint16_t> group = uint16_t{0};
  if (range.is_plain()) {
    group = locate({range.memory, range.span_bytes});
  } else {
    const Result<std::vector<uint16_t>>& members = groups_of_layout_[range.layout];
    group = members ? Result<uint16_t>(members->front()) : members.error();
  }
  first_group_of_range_.push_back(group ? *group : group_for(nullptr));
  if (!group) return group.error();
  return groups_[*group].device_state.device;
}

Result<std::vector<uint16_t>> DeviceGroups::locate_members(const Layout& layout) {
  std::vector<uint16_t> groups;
  groups.reserve(layout.members.size());
  for (const Layout::Member& member : layout.members) {
    const Result<uint16_t> group = locate(member.span);
    if (!group) return group.error();
    groups.push_back(*group);
  }
  return groups;
}

Result<uint16_t> DeviceGroups::locate(ConstBuffer memory) {
  const uint64_t address = address_of(memory.data);
  if (address >= last_.begin && address < last_.end && memory.size <= last_.end - address) return last_.group;
  if (const Status sound = check_memory(memory); !sound) return sound.error();

  const Result<std::optional<gpu::Region>> region = runtime_.driver().locate(memory.data, memory.size);
  if (!region) return region.error();
  if (!*region) return group_for(nullptr);
  if (const Status fits = check_fits(memory.data, memory.size, (*region)->end); !fits) return fits.error();
  const Result<std::shared_ptr<GpuContext>> context = runtime_.context_for((*region)->context);
  if (!context) return context.error();
  last_ = {address, (*region)->end, group_for(*context)};
  return last_.group;
}

uint16_t DeviceGroups::group_for(const std::shared_ptr<GpuContext>& context) {
  const auto group =
      static_cast<uint16_t>(std::ranges::find(groups_, context, &DeviceGroup::context) - groups_.begin());
  if (group == groups_.size()) {
    DeviceState& device_state = context ? context->device_state() : runtime_.host();
    groups_.push_back({context, device_state, device_state.begin_call(direction_, live_stats_)});
  }
  return group;
}

std::span<const uint16_t> DeviceGroups::groups_of_members(uint32_t range) const {
  const ListedRange& listed = table_.ranges[range];
  if (listed.is_plain() || !groups_of_layout_[listed.layout]) return {};
  return *groups_of_layout_[listed.layout];
}

size_t DeviceGroups::group_of(uint32_t range, uint32_t member) const {
  return member == 0 ? first_group_of_range_[range] : groups_of_members(range)[member];
}

bool DeviceGroups::is_in(uint32_t range, size_t group) const {
  return group_of(range) == group || std::ranges::count(groups_of_members(range), group) != 0;
}

bool DeviceGroups::is_only_in(uint32_t range, size_t group) const {
  return groups_.size() == 1 ||
         (group_of(range) == group &&
          std::ranges::all_of(groups_of_members(range), [&](size_t one) { return one == group; }));
}

Status DeviceGroups::set_fence(DeviceGroup& group) {
  const gpu::Entered entered(group.context->session());
  if (!entered) return entered.error();
  Result<GpuContext::Fence> fence = group.context->fence_default_streams();
  if (!fence) return fence.error();
  group.fence = std::move(*fence);
  return {};
}

Status DeviceGroups::wait_for_fence(const DeviceGroup& group, const StopCondition& stop) {
  if (!group.fence) return {};
  const gpu::Entered entered(group.context->session());
  return entered ? group.context->wait_for(group.fence, stop) : entered.error();
}

void DeviceGroups::run(size_t group, std::span<Job> jobs, const TransferOptions& options, stats::Call& call) const {
  DeviceState& device_state = groups_[group].device_state;
  GpuContext* context = groups_[group].context.get();
  if (context == nullptr) return run_on_host(runtime_, jobs, options, call);
  const gpu::Entered entered(context->session());
  if (!entered) return fail_unfinished(jobs, entered.error());
  const std::vector<std::jthread> pinners = context->pin_ahead(bytes_to_move(jobs));
  DmaMover mover(context->dma_pool(), jobs.front().direction);
  run_with_peer_route(jobs,
                      {device_state.device, device_state.node, context->ring(), mover, call, &context->pinned_route(),
                       &context->codec()},
                      options, runtime_.peer());
}

std::optional<uint64_t> DeviceGroups::crc_on_gpu(size_t group, const CrcPolynomial& polynomial,
                                                 ConstBuffer memory) const {
  GpuContext* context = groups_[group].context.get();
  if (context == nullptr) return std::nullopt;
  const gpu::Entered entered(context->session());
  if (!entered || !context->codec().runs_promptly()) return std::nullopt;
  const std::optional<std::vector<uint64_t>> crcs = context->codec().crcs_of(polynomial, {&memory, 1});
  return crcs ? std::optional(crcs->front()) : std::nullopt;
}

}  // namespace headrace::io
