#include "io/unpacker.hpp"

#include <array>

#include "io/gpu_decoder.hpp"
#include "io/peer_transfer.hpp"
#include "io/route.hpp"
#include "os/thread.hpp"

namespace headrace::io {
namespace {

constexpr std::string_view kOnGpu = "unpacked on the GPU";
constexpr std::string_view kOnCpu = "unpacked on the CPU";
constexpr std::string_view kOnBoth = "unpacked partly on the GPU and partly on the CPU";

// Decoding a slot takes less time than copying one, so two would do on an idle GPU.
constexpr size_t kTransferScratches = 4;
// Bounds the bookkeeping of one transfer.
constexpr size_t kMostTransferRequests = 16384;
// When the GPU is too busy, the CPU decodes this many requests for each thread before the GPU is tried again.
constexpr size_t kCpuTurnRequests = 8;
// A run that a core copies from the page cache and then decodes stays in its own cache if it is this short.
constexpr uint64_t kInCacheRunBytes = 384 * kKiB;
// However few cores there are, a disk needs several reads at once.
constexpr unsigned kLeastFileThreads = 4;

/// Those count towards no progress and no checksum.
TransferOptions for_packed_bytes(TransferOptions options) {
  options.progress = {};
  options.checksum = false;
  return options;
}

const PackedFile& packed_file_of(const RunRequest& request) { return *PackedFile::of(request.file()); }

TileRun run_of(const RunRequest& request) {
  return {packed_file_of(request).index(), request.segments(), request.shape().offset, request.end()};
}

Job job_for_tiles(const PackedFile& file, TileRun& run, std::byte* memory) {
  return {.file = &file.stored(),
          .offset = file.stored_offset_of(run.first),
          .memory = memory,
          .size_bytes = run.packed_bytes,
          .outcome = &run.outcome};
}

/// Direct I/O and DMA need no bounce if a run lies in memory as it does in the file's pages.
uint64_t lead_in_bytes(const PackedFile& file, const TileRun& run) {
  return file.stored_offset_of(run.first) % os::page_bytes();
}

/// Gives the original bytes of a run whose packed bytes are in host memory, in rising order.
class CpuDecoder {
 public:
  CpuDecoder(const TileRun& run, const std::byte* packed) : run_(run), packed_(packed), tile_(run.first) {}

  Status produce(std::span<std::byte> into, uint64_t offset) {
    while (!into.empty()) {
      while (tile_.end() <= offset) tile_ = run_.index.after(tile_);
      const std::span part = into.first(std::min<uint64_t>(into.size(), tile_.end() - offset));
      const bool is_whole = part.size() == tile_.size_bytes;
      if (!decode(is_whole ? part : std::span(partly_wanted_).first(tile_.size_bytes)))
        return damaged_tile(tile_.offset);
      if (!is_whole) std::copy_n(partly_wanted_.begin() + (offset - tile_.offset), part.size(), part.begin());
      offset += part.size();
      into = into.subspan(part.size());
    }
    return {};
  }

 private:
  bool decode(std::span<std::byte> original) const {
    const std::span tile(packed_ + (tile_.packed_offset - run_.first.packed_offset), tile_.packed_bytes);
    return codec::decode_tile(tile_.element, tile, tile_.crc, original);
  }

  const TileRun& run_;
  const std::byte* const packed_;
  codec::Tile tile_;
  std::array<std::byte, kTileBytes> partly_wanted_;
};

}  // namespace

Unpacker::Unpacker(Runtime& runtime, const DeviceGroups& groups, const TransferOptions& options, bool on_stream)
    : runtime_(runtime),
      groups_(&groups),
      options_(for_packed_bytes(options)),
      on_stream_(on_stream),
      needs_checksums_(options.checksum) {}

Unpacker::Unpacker(Runtime& runtime, Device device, const TransferOptions& options)
    : runtime_(runtime), device_(device), options_(for_packed_bytes(options)), needs_checksums_(options.checksum) {}

Device Unpacker::device_of(const RunRequest& request) const {
  const Segment& first = request.segments().front();
  return groups_ != nullptr ? (*groups_)[groups_->group_of(first.range, first.member)].device_state.device : device_;
}

/// It leaves room in the slot for direct I/O to round both ends, and to align the whole.
uint64_t Unpacker::most_run_bytes(const PackedFile& file) const {
  const uint64_t slot_bytes = runtime_.host().node.machine().geometry.slot_bytes;
  return slot_bytes - std::min(slot_bytes, rounding_bytes(file.stored()));
}

uint64_t Unpacker::end_of_request(const PackedFile& file, uint64_t offset, uint64_t end) const {
  const uint64_t most_bytes = std::max(most_run_bytes(file), kTileBytes);
  const bool is_short = most_bytes > kInCacheRunBytes && copies_to_host_from_page_cache(file, offset);
  return file.index().end_of_run(offset, end, is_short ? kInCacheRunBytes : most_bytes);
}

bool Unpacker::copies_to_host_from_page_cache(const PackedFile& file, uint64_t offset) const {
  const bool is_all_host = groups_ != nullptr && groups_->size() == 1 && !(*groups_)[0].context;
  os::OpenFile& stored = file.stored();
  if (!is_all_host || stored.storage() != nullptr || is_direct_by_request(stored, options_)) return false;
  const codec::Tile tile = file.index().find(offset);
  const uint64_t size_bytes = std::min(kInCacheRunBytes, file.index().packed_bytes() - tile.packed_offset);
  return stored.residency(file.stored_offset_of(tile), size_bytes) == os::Residency::cached;
}

unsigned Unpacker::threads_for(const PackedFile& file) const {
  if (file.stored().storage() != nullptr) return file.traits().parallel_requests;
  return std::max(runtime_.host().node.threads(), kLeastFileThreads);
}

std::optional<size_t> Unpacker::gpu_group_of(const RunRequest& request) const {
  if (on_stream_ || needs_checksums_) return std::nullopt;
  const auto group_of = [&](const Segment& segment) { return groups_->group_of(segment.range, segment.member); };
  const size_t group = group_of(request.segments().front());
  const auto is_in_group = [&](const Segment& segment) { return group_of(segment) == group; };
  if (!(*groups_)[group].context) return std::nullopt;
  if (most_run_bytes(packed_file_of(request)) < kTileBytes) return std::nullopt;
  return groups_->size() == 1 || std::ranges::all_of(request.segments(), is_in_group) ? std::optional(group)
                                                                                      : std::nullopt;
}

bool Unpacker::suits_one_transfer(const RunRequest& request) const {
  const PackedFile& file = packed_file_of(request);
  if (file.stored().storage() != nullptr || !gpu_group_of(request)) return false;
  if (!runtime_.peer().may_apply(options_.peer)) return true;
  TileRun run = run_of(request);
  return !is_for_peer_route(job_for_tiles(file, run, nullptr), options_, runtime_.peer(),
                            runtime_.host().node.machine().geometry);
}

void Unpacker::perform_together(std::span<RunRequest* const> requests) {
  std::vector<std::vector<RunRequest*>> by_group(groups_->size());
  for (RunRequest* request : requests) by_group[gpu_group_of(*request).value()].push_back(request);
  const auto gpus = std::ranges::count_if(by_group, [](const auto& own) { return !own.empty(); });
  os::parallel_for(by_group.size(), static_cast<unsigned>(gpus),
                   [&](size_t group) { perform_in_group(group, std::move(by_group[group])); });
}

void Unpacker::perform_in_group(size_t group, std::vector<RunRequest*> requests) {
  for (std::span<RunRequest*> rest = requests; !rest.empty();) {
    const size_t offered = std::min(rest.size(), kMostTransferRequests);
    const std::vector<RunRequest*> left = run_one_transfer(group, rest.first(offered));
    rest = rest.subspan(offered - left.size());
    if (left.empty()) continue;
    std::ranges::copy(left, rest.begin());
    const unsigned threads = threads_for(packed_file_of(*left.front()));
    const size_t count = std::min(left.size(), kCpuTurnRequests * threads);
    os::parallel_for(count, threads, [&](size_t index) { rest[index]->perform(); });
    rest = rest.subspan(count);
  }
}

std::vector<RunRequest*> Unpacker::run_one_transfer(size_t group, std::span<RunRequest* const> requests) const {
  GpuContext& context = *(*groups_)[group].context;
  std::vector<TileRun> runs;
  std::vector<Job> jobs;
  const GpuDecoder::Listener listener{.decoded = [&](TileRun& run) { requests[&run - runs.data()]->tell_progress(); },
                                      .gave_up =
                                          [&] {
                                            for (const Job& job : jobs) {
                                              if (job.unfinished()) GpuDecoder::decline(*job.tiles);
                                            }
                                          }};
  const gpu::Entered entered(context.session());
  if (!entered) return {requests.begin(), requests.end()};
  GpuDecoder decoder(context.codec(), std::min(requests.size(), kTransferScratches), listener);
  if (!decoder) return {requests.begin(), requests.end()};

  runs.reserve(requests.size());  // Jobs point into it.
  jobs.reserve(requests.size());
  for (const RunRequest* request : requests) {
    TileRun& run = runs.emplace_back(run_of(*request));
    run.decoder = &decoder;
    Job& job = jobs.emplace_back(job_for_tiles(packed_file_of(*request), run, nullptr));
    // Nothing is stored there. The planner aligns a job in its slot as its memory is aligned, and tiles must stay so.
    job.memory = reinterpret_cast<std::byte*>(job.offset);
    job.tiles = &run;
  }
  TransferOptions options = options_;
  options.peer = PeerPolicy::off;
  stats::Call uncounted({}, Direction::read);
  measure_files(jobs);
  groups_->run(group, jobs, options, uncounted);
  decoder.drain();

  std::vector<RunRequest*> left;
  for (size_t index = 0; index < runs.size(); ++index) {
    if (runs[index].is_left_for_cpu || jobs[index].unfinished()) {
      left.push_back(requests[index]);
    } else {
      requests[index]->finish(outcome_of(*requests[index], runs[index], kOnGpu));
    }
  }
  return left;
}

Result<Receipt> Unpacker::perform(RunRequest& request) {
  const PackedFile& file = packed_file_of(request);
  if (const std::optional<size_t> group = gpu_group_of(request)) {
    if (TileRun run = run_of(request); unpack_on_gpu(*group, file, run)) return outcome_of(request, run, kOnGpu);
  }
  if (options_.peer == PeerPolicy::require && file.stored().storage() == nullptr && device_of(request).is_gpu()) {
    return not_by_peer({Errc::unsupported, "these packed bytes have to be decoded on the CPU", EOPNOTSUPP});
  }
  TileRun run = run_of(request);
  unpack_on_cpu(file, run, request);
  return outcome_of(request, run, kOnCpu);
}

bool Unpacker::unpack_on_gpu(size_t group, const PackedFile& file, TileRun& run) {
  GpuContext& context = *(*groups_)[group].context;
  const gpu::Entered entered(context.session());
  if (!entered) return false;
  GpuDecoder decoder(context.codec(), 1);
  if (!decoder) return false;
  std::byte* packed = decoder.scratch() + lead_in_bytes(file, run);
  read_run(file, run, packed, group);
  if (const Status started = run.outcome ? decoder.decode(run, packed) : Status(); !started)
    run.outcome = started.error();
  decoder.drain();
  return !decoder.has_given_up();
}

void Unpacker::unpack_on_cpu(const PackedFile& file, TileRun& run, RunRequest& request) {
  const uint64_t needed_bytes = os::page_bytes() + run.packed_bytes;
  Pool<os::Mapping>::Lease buffer = host_buffers_.take();
  if (!buffer) buffer = host_buffers_.add(std::make_unique<os::Mapping>());
  if (buffer->size() < needed_bytes) {
    Result<os::Mapping> larger = os::Mapping::anonymous(std::bit_ceil(needed_bytes));
    if (!larger) {
      run.outcome = larger.error();
      return;
    }
    *buffer = *std::move(larger);
  }
  std::byte* packed = buffer->data() + lead_in_bytes(file, run);
  read_run(file, run, packed, std::nullopt);
  if (!run.outcome) return;
  CpuDecoder decoder(run, packed);
  const Status filled =
      request.fill([&](std::span<std::byte> into, uint64_t offset) { return decoder.produce(into, offset); });
  if (!filled) run.outcome = filled.error();
}

void Unpacker::read_run(const PackedFile& file, TileRun& run, std::byte* memory, std::optional<size_t> group) {
  const auto run_job = [&](size_t /*group*/, Job& job, const TransferOptions& options) {
    stats::Call uncounted({}, job.direction);
    group ? groups_->run(*group, {&job, 1}, options, uncounted) : run_on_host(runtime_, {&job, 1}, options, uncounted);
  };
  Job job = job_for_tiles(file, run, memory);
  if (file.stored().storage() == nullptr) {
    measure_files({&job, 1});
    return run_job(0, job, options_);
  }
  StorageWork work{job.file, {{job.offset, job.size_bytes, memory, 0, job.size_bytes}}};
  run_storage_requests({.options = options_,
                        .outcomes = {&run.outcome, 1},
                        .group_of = [&](const Segment& /*segment*/) { return size_t{0}; },
                        .run_job = run_job,
                        .on_stream = on_stream_,
                        .reads_packed_bytes = true},
                       {&work, 1});
}

std::optional<std::string_view> Unpacker::detail_of_mixed(std::span<RunRequest* const> requests) {
  const auto any_was = [&](std::string_view where) {
    return std::ranges::any_of(requests, [&](const RunRequest* request) {
      const Result<Receipt>& done = request->outcome();
      return done && done->detail(done->reason()).starts_with(where);
    });
  };
  return any_was(kOnGpu) && any_was(kOnCpu) ? std::optional(kOnBoth) : std::nullopt;
}

Result<Receipt> Unpacker::outcome_of(const RunRequest& request, const TileRun& run, std::string_view where) const {
  if (!run.outcome) return run.outcome.error();
  Leg leg = run.outcome->legs().front();
  leg.bytes = request.shape().size_bytes;
  if (leg.route == Route::host) leg.route = route_for(device_of(request), leg.reason);
  const std::string_view detail = run.outcome->detail(leg.reason);
  Receipt receipt;
  receipt.add(leg, detail.empty() ? std::string(where) : std::string(where) + "; " + std::string(detail));
  receipt.add_retries(run.outcome->retries());
  return receipt;
}

}  // namespace headrace::io
