#include "tensors/shard_reader.hpp"

#include <algorithm>
#include <functional>
#include <map>

#include "base/text.hpp"
#include "tensors/packed_file.hpp"

namespace headrace::safetensors {
namespace {

// Holds the whole header of most shards, so that they cost one request.
constexpr uint64_t kFirstReadBytes = 64 * kKiB;

// Each may take two descriptors, and several reads may be running.
constexpr size_t kMostReopened = 32;

bool is_contiguous(const ShardRange& range) { return range.stored.count == 1 && range.memory.dimensions.empty(); }

bool follows(const ShardRange& first, const ShardRange& second) {
  const uint64_t size_bytes = first.stored.run_bytes;
  return is_contiguous(first) && is_contiguous(second) && second.shard == first.shard &&
         second.stored.offset == first.stored.offset + size_bytes &&
         second.memory.data == static_cast<std::byte*>(first.memory.data) + size_bytes;
}

/// One call of the engine.
class ShardCall {
 public:
  ShardCall(const Engine& engine, const Options& options) : engine_(engine), options_(options) {}

  bool has_room_for(const ShardFile* shard) const {
    return reopened_ < kMostReopened || shard->is_open() || sources_.contains(shard);
  }

  /// Takes ranges that each follow the one before.
  Status add(std::span<const ShardRange> neighbours) {
    const ShardRange& first = neighbours.front();
    const Result<RangeList::SourceId> source = source_for(first.shard);
    if (!source) return source.error();
    if (neighbours.size() > 1) {
      add_joined(*source, neighbours);
    } else if (Status added = list_.add_array(*source, first.stored, first.memory); !added) {
      return added;
    }
    shard_of_range_.resize(list_.size(), first.shard);
    return {};
  }

  Status run() const {
    const std::vector<Result<Receipt>> outcomes = engine_.read(list_, options_);
    for (size_t range = 0; range < outcomes.size(); ++range) {
      const ShardFile* shard = shard_of_range_[range];
      if (!outcomes[range]) return shard->true_cause(sources_.at(shard).handle, outcomes[range].error());
    }
    for (const auto& [shard, source] : sources_) {
      if (Status same = shard->check_unchanged(source.handle); !same) return same;
    }
    return {};
  }

 private:
  struct OpenSource {
    ShardFile::Handle handle;
    RangeList::SourceId id;
  };

  Result<RangeList::SourceId> source_for(const ShardFile* shard) {
    if (const auto known = sources_.find(shard); known != sources_.end()) return known->second.id;
    const Result<ShardFile::Handle> handle = shard->handle(engine_, options_);
    if (!handle) return handle.error();
    reopened_ += shard->is_open() ? 0 : 1;
    return sources_.emplace(shard, OpenSource{*handle, list_.add_source(handle->contents)}).first->second.id;
  }

  /// Each range costs the GPU a copy of its own, so neighbours in one allocation become one range.
  void add_joined(RangeList::SourceId source, std::span<const ShardRange> neighbours) {
    const auto end_of = [](const ShardRange& range) { return range.stored.offset + range.stored.run_bytes; };
    const uint64_t end = end_of(neighbours.back());
    for (auto first = neighbours.begin(); first != neighbours.end();) {
      const uint64_t offset = first->stored.offset;
      const uint64_t room_bytes = first + 1 == neighbours.end() ? 0 : gpu_room_at(first->memory.data, end - offset);
      auto next = first + 1;
      while (next != neighbours.end() && end_of(*next) - offset <= room_bytes) ++next;
      list_.add(source, offset, ConstBuffer(first->memory.data, end_of(next[-1]) - offset));
      first = next;
    }
  }

  uint64_t gpu_room_at(const void* address, size_t enough_bytes) const {
    const Result<Location> location = engine_.locate(address, enough_bytes);
    return location && location->device.is_gpu() ? location->room_bytes : 0;
  }

  const Engine& engine_;
  const Options& options_;
  RangeList list_;
  std::map<const ShardFile*, OpenSource> sources_;
  std::vector<const ShardFile*> shard_of_range_;
  size_t reopened_ = 0;
};

}  // namespace

Status read_shards(const Engine& engine, std::span<const ShardRange> ranges, Options options) {
  options.at_end = AtEnd::fail;  // A file that has shrunk must never leave part of a tensor unread.
  for (auto first = ranges.begin(); first != ranges.end();) {
    ShardCall call(engine, options);
    while (first != ranges.end() && call.has_room_for(first->shard)) {
      const auto last = std::adjacent_find(first, ranges.end(), std::not_fn(follows));
      const auto end = last == ranges.end() ? last : last + 1;
      if (Status added = call.add({first, end}); !added) return added;
      first = end;
    }
    if (Status read = call.run(); !read) return read;
  }
  return {};
}

Status read_up_to(const Engine& engine, const ShardFile& file, uint64_t end, std::string& start,
                  const Options& options) {
  const size_t offset = start.size();
  if (end <= offset) return {};
  start.resize(end);
  const ShardRange range{&file, {offset, end - offset, end - offset, 1}, {start.data() + offset, end - offset}};
  return read_shards(engine, {&range, 1}, options);
}

Result<Header> read_header(const Engine& engine, ShardFile& file, const Url& path, const Options& options) {
  std::string start;
  const auto read_start = [&] {
    start.clear();
    return read_up_to(engine, file, std::min(kFirstReadBytes, file.size_bytes()), start, options);
  };
  Status status = read_start();
  if (status && is_packed(start) && !file.is_packed()) {
    status = check_preamble(start);
    if (!status) return cannot_load(path, status.error());
    status = file.open_as_packed(engine, options);
    if (status) status = read_start();
  }
  if (!status) return status.error();

  const Result<uint64_t> size = header_bytes(start, file.size_bytes());
  if (!size) return cannot_load(path, size.error());
  if (const Status read = read_up_to(engine, file, *size, start, options); !read) return read.error();
  Result<Header> header = parse_header(start, file.size_bytes());
  if (!header) return cannot_load(path, header.error());
  return header;
}

Error cannot_load(const Url& path, const Error& cause) { return within("cannot load " + path.printable(), cause); }

}  // namespace headrace::safetensors
