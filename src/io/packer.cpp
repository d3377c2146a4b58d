#include "io/packer.hpp"

#include <array>
#include <cstring>

#include "codec/index.hpp"
#include "io/device_groups.hpp"
#include "io/tile_tasks.hpp"
#include "os/crc32.hpp"
#include "os/thread.hpp"

namespace headrace::io {
namespace {

// What one thread encodes at a time: long enough to be worth a thread, and it stays in that core's cache.
constexpr size_t kTilesPerBlock = 64;

Error bad_packing(const std::string& cause) { return {Errc::invalid_argument, cause}; }

/// The tiles of one call, in order, and the memory that has their original bytes.
struct PackPlan {
  struct PlannedTile {
    uint64_t offset = 0;
    uint32_t size_bytes = 0;
    uint8_t element = 0;
  };

  std::vector<Segment> segments;
  std::vector<PlannedTile> tiles;
  std::vector<codec::TileSummary> summaries;  ///< One for each tile, once it is encoded.
};

Result<PackPlan> plan_packing(const RangeTable& table, std::span<const Section> sections) {
  PackPlan plan;
  for (uint32_t range = 0; range < table.ranges.size(); ++range) {
    walk_range(table, range, {}, [&](const Segment& segment) { plan.segments.push_back(segment); });
  }
  std::ranges::sort(plan.segments, {}, &Segment::offset);
  uint64_t listed_bytes = 0;
  for (const Segment& segment : plan.segments) {
    if (segment.offset != listed_bytes)
      return bad_packing("the ranges to be packed overlap or have a gap, at byte " + std::to_string(listed_bytes));
    listed_bytes = segment.end();
  }
  uint64_t offset = 0;
  for (const auto& [size_bytes, element] : sections) {
    const auto number = static_cast<uint8_t>(element);
    if (number >= codec::kElementCount) return bad_packing("a section is of no known element");
    if (size_bytes > listed_bytes - offset) return bad_packing("the sections are longer than the ranges");
    for (const uint64_t end = offset + size_bytes; offset < end; offset += plan.tiles.back().size_bytes) {
      plan.tiles.push_back({offset, static_cast<uint32_t>(std::min(kTileBytes, end - offset)), number});
    }
  }
  if (offset != listed_bytes) return bad_packing("the sections are shorter than the ranges");
  plan.summaries.resize(plan.tiles.size());
  return plan;
}

/// The gaps between a segment's rows count as its own.
bool may_overlap(const Segment& segment, Buffer buffer) {
  const uint64_t first_row = address_of(segment.memory);
  const uint64_t last_row = address_of(segment.rows_from(segment.rows - 1, 1).memory);
  return std::min(first_row, last_row) < address_of(buffer.data) + buffer.size &&
         address_of(buffer.data) < std::max(first_row, last_row) + segment.row_bytes;
}

/// Where a tile's original bytes lie in one piece: in their own place if they do there, and otherwise in `gathered`.
std::span<const std::byte> bytes_of_tile(const PackPlan& plan, const PackPlan::PlannedTile& tile,
                                         std::array<std::byte, kTileBytes>& gathered) {
  const std::byte* bytes = gathered.data();
  slice_run(plan.segments, tile.offset, tile.offset + tile.size_bytes, [&](const Segment& part) {
    if (part.row_bytes == tile.size_bytes) bytes = part.memory;
    for (uint64_t index = 0; index < part.rows && bytes == gathered.data(); ++index) {
      const Segment row = part.rows_from(index, 1);
      std::memcpy(&gathered[row.offset - tile.offset], row.memory, row.row_bytes);
    }
  });
  return {bytes, tile.size_bytes};
}

/// Each block of tiles is encoded where it would begin if nothing shrank, and then the gaps are closed.
Status pack_on_cpu(PackPlan& plan, std::byte* packed, unsigned threads, const StopCondition& stop) {
  std::vector<std::span<std::byte>> blocks;
  for (size_t number = 0, at = 0; number < plan.tiles.size(); at += codec::padded(plan.tiles[number++].size_bytes)) {
    if (number % kTilesPerBlock == 0) blocks.emplace_back(packed + at, 0);
  }
  os::parallel_for(blocks.size(), threads, [&](size_t block) {
    if (stop.check()) return;
    std::array<std::byte, kTileBytes> gathered;
    std::byte* next = blocks[block].data();
    for (size_t number = block * kTilesPerBlock; number < std::min((block + 1) * kTilesPerBlock, plan.tiles.size());
         ++number) {
      const PackPlan::PlannedTile& tile = plan.tiles[number];
      plan.summaries[number] = codec::encode_tile(tile.element, bytes_of_tile(plan, tile, gathered), next);
      next += plan.summaries[number].packed_bytes;
    }
    blocks[block] = {blocks[block].data(), next};
  });
  if (const std::optional<Errc> why = stop.check()) return stop_error(*why);
  for (const std::span<std::byte> block : blocks) {
    std::memmove(packed, block.data(), block.size());
    packed += block.size();
  }
  return {};
}

Status pack_on_gpu(PackPlan& plan, std::byte* packed, GpuCodec& codec, const StopCondition& stop) {
  const gpu::Entered entered(codec.session());
  if (!entered) return entered.error();
  const Result<GpuCodec::LaunchLease> leased = codec.lease_launch();
  if (!leased) return leased.error();
  const GpuCodec::Launch& launch = **leased;
  for (size_t done = 0; done < plan.tiles.size();) {
    if (Status room = codec.await_room(stop); !room) return room;
    TileTasks tasks(launch.list());
    for (const auto& [offset, size_bytes, element] : std::span(plan.tiles).subspan(done)) {
      if (tasks.add(element, offset, size_bytes, plan.segments, offset, offset + size_bytes) == nullptr) break;
    }
    if (tasks.count() == 0) {
      return Error{Errc::unsupported, "a tile to be packed lies in over " + std::to_string(gpu::kMostTilePieces) +
                                          " unevenly spaced pieces of GPU memory"};
    }
    if (Status started = codec.start_encoding(launch, tasks.count(), packed); !started) return started;
    if (Status ended = codec.await(launch); !ended) return ended;
    for (const gpu::TileTask& task : std::span(launch.list().tiles, tasks.count())) {
      plan.summaries[done++] = {task.packed_bytes, task.crc};
      packed += task.packed_bytes;
    }
  }
  return {};
}

/// Finds the one group that has all the memory, and waits for the work that must come first.
Status await_memory(Runtime& runtime, DeviceGroups& groups, const RangeTable& table, Buffer packed,
                    const Options& options) {
  for (const ListedRange& range : table.ranges) {
    if (range.span_bytes == 0) continue;
    if (const Result<Device> device = groups.place(range); !device) return device.error();
  }
  const Result<Device> device =
      groups.place({.span_bytes = packed.size, .memory = static_cast<std::byte*>(packed.data)});
  if (!device) return device.error();
  if (groups.size() != 1) return bad_packing("the memory to be packed is not all on one device");
  Status ready = groups[0].context && options.after_default_stream ? DeviceGroups::set_fence(groups[0]) : Status();
  if (ready) ready = await_events(runtime.driver(), options.after_events, stop_of(options));
  return ready ? DeviceGroups::wait_for_fence(groups[0], stop_of(options)) : ready;
}

}  // namespace

Result<std::vector<TileIndex>> pack(Runtime& runtime, const RangeList& list, std::span<const Section> sections,
                                    Buffer packed, const Options& options) {
  const RangeTable& table = RangeTable::of(list);
  Result<PackPlan> plan = plan_packing(table, sections);
  if (!plan) return plan.error();
  std::vector<TileIndex> indexes(sections.size());
  if (plan->tiles.empty()) return indexes;
  if (address_of(packed.data) % codec::kTileAlignment != 0)
    return bad_packing("the buffer for the tiles is not aligned to 16 bytes");
  if (const uint64_t needed_bytes = most_packed_bytes(sections); packed.size < needed_bytes) {
    return Error{Errc::buffer_too_small,
                 "the buffer for the tiles must have " + std::to_string(needed_bytes) + " bytes"};
  }
  if (std::ranges::any_of(plan->segments, [&](const Segment& segment) { return may_overlap(segment, packed); })) {
    return bad_packing("the buffer for the tiles overlaps the memory to be packed");
  }

  const os::Uncancellable uncancellable;
  DeviceGroups groups(runtime, table, Direction::write, false);
  Status status = os::load_crc32();
  if (status) status = await_memory(runtime, groups, table, packed, options);
  if (!status) return status.error();
  auto* const out = static_cast<std::byte*>(packed.data);
  status = groups[0].context ? pack_on_gpu(*plan, out, groups[0].context->codec(), stop_of(options))
                             : pack_on_cpu(*plan, out, runtime.host().node.threads(), stop_of(options));
  if (!status) return status.error();

  std::span<const codec::TileSummary> rest = plan->summaries;
  for (size_t index = 0; index < sections.size(); ++index) {
    const size_t count = divide_up(sections[index].size_bytes, kTileBytes);
    codec::Index::of(indexes[index]).add(sections[index], rest.first(count));
    rest = rest.subspan(count);
  }
  return indexes;
}

}  // namespace headrace::io
