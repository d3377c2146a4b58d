#include "io/gpu_codec.hpp"

#include <algorithm>

#include "base/align.hpp"
#include "base/stop.hpp"
#include "os/waiting.hpp"

namespace headrace::io {
namespace {

// After our kernels were kept waiting, nobody asks again for this many times the longest delay. So asking costs 5%.
constexpr int kHeldUpDelays = 20;
constexpr std::chrono::minutes kLoadAgainAfter(1);

// Pinning holds the driver's lock for half a millisecond, however little it pins, and a load needs dozens of lists.
constexpr size_t kListsInBlock = 8;

// A warp takes a third of a millisecond for this much, which is as long as one launch should hold its multiprocessor.
constexpr uint64_t kMostCrcTaskBytes = 128 * kKiB;
constexpr uint64_t kLeastCrcTaskBytes = 4 * kKiB;

constexpr crc::Modulus modulus_of(const CrcPolynomial& polynomial) {
  return {polynomial.reflected, uint64_t{1} << (polynomial.bits - 1)};
}

constexpr gpu::CrcKind kind_of(const CrcPolynomial& polynomial) {
  const crc::Modulus modulus = modulus_of(polynomial);
  const uint64_t one_word = modulus.x_to_the(polynomial.bits);
  gpu::CrcKind kind{polynomial.reflected, polynomial.bits, {}};
  uint64_t shift = modulus.one;
  for (uint32_t lane = gpu::kWarpThreads; lane-- > 0;)
    kind.lane_shifts[lane] = shift = modulus.multiply(shift, one_word);
  return kind;
}

constexpr gpu::CrcKind kTileCrc = kind_of(kGzipPolynomial);

}  // namespace

bool GpuCodec::runs_promptly() {
  if (Clock::now() < held_up_until_.load()) return false;
  if (!session_.load_codec_kernels()) {
    held_up_until_ = Clock::now() + kLoadAgainAfter;
    return false;
  }
  if (kernel_delay_.is_under(geometry_.longest_kernel_delay)) return true;
  hold_off();
  return false;
}

void GpuCodec::hold_off() { held_up_until_ = Clock::now() + kHeldUpDelays * geometry_.longest_kernel_delay; }

Status GpuCodec::await_room(const StopCondition& stop) {
  if (Status loaded = session_.load_codec_kernels(); !loaded) return loaded;
  for (os::Spinner spinner(std::chrono::microseconds(100));; spinner.spin_or_nap()) {
    if (const std::optional<Errc> why = stop.check()) return stop_error(*why);
    if (kernel_delay_.has_had_room()) return {};
  }
}

Result<std::unique_ptr<GpuCodec::Launch>> GpuCodec::make_launch() {
  const MutexLock lock(lists_mutex_);
  if (list_count_ == list_blocks_.size() * kListsInBlock) {
    Result<std::unique_ptr<staging::Block>> block =
        staging::Block::make(block_source_, kListsInBlock * sizeof(gpu::TaskList), staging::Budget::Need::for_speed);
    if (!block) return block.error();
    list_blocks_.push_back(*std::move(block));
  }
  return std::make_unique<Launch>(Launch{*list_blocks_.back(), list_count_++ % kListsInBlock * sizeof(gpu::TaskList)});
}

Result<GpuCodec::LaunchLease> GpuCodec::lease_launch() {
  if (LaunchLease idle = launches_.take()) return idle;
  Result<std::unique_ptr<Launch>> launch = make_launch();
  if (!launch) return launch.error();
  for (gpu::Event* event : {&(*launch)->input_ready, &(*launch)->done}) {
    if (const Status made = gpu::ensure(*event, session_, &gpu::Session::make_event); !made) return made.error();
  }
  return launches_.add(*std::move(launch));
}

GpuCodec::ScratchLease GpuCodec::try_lease_scratch() {
  if (ScratchLease idle = scratches_.take()) return idle;
  if (const MutexLock lock(mutex_); !set_up(true)) return nullptr;
  if (scratch_count_.fetch_add(1) < kMostScratches) {
    if (const Result<void*> memory = session_.allocate(scratch_bytes())) {
      return scratches_.add(std::make_unique<std::byte*>(static_cast<std::byte*>(*memory)));
    }
  }
  scratch_count_.fetch_sub(1);
  return nullptr;
}

Status GpuCodec::set_up(bool with_workspace) {
  if (Status loaded = session_.load_codec_kernels(); !loaded) return loaded;
  Status made = gpu::ensure(stream_, session_, &gpu::Session::make_stream);
  if (!made || !with_workspace || workspace_ != nullptr) return made;
  const Result<void*> memory = session_.allocate(sizeof(gpu::Workspace));
  if (!memory) return memory.error();
  workspace_ = *memory;
  return {};
}

Status GpuCodec::start(const Launch& launch, std::initializer_list<gpu::CodecKernel> kernels,
                       gpu::CodecLaunch arguments, gpu::Stream after) {
  const MutexLock lock(mutex_);
  if (Status ready = set_up(*kernels.begin() != gpu::CodecKernel::checksum); !ready) return ready;
  arguments.list_address = launch.block.gpu_address() + launch.offset_bytes;
  arguments.workspace_address = address_of(workspace_);
  Status status = after != nullptr ? session_.record(launch.input_ready, after) : Status();
  if (status && after != nullptr) status = session_.wait(stream_, launch.input_ready);
  for (const gpu::CodecKernel kernel : kernels) {
    if (status) status = session_.launch_codec_kernel(kernel, arguments, stream_);
  }
  if (status) status = session_.record(launch.done, stream_);
  if (!status) std::ignore = session_.synchronize(stream_);
  return status;
}

Status GpuCodec::start_decoding(const Launch& launch, uint32_t task_count, gpu::Stream after) {
  return start(launch, {gpu::CodecKernel::decode}, {.task_count = task_count, .crc = kTileCrc}, after);
}

Status GpuCodec::start_encoding(const Launch& launch, uint32_t task_count, std::byte* packed) {
  return start(launch, {gpu::CodecKernel::encode, gpu::CodecKernel::compact},
               {.packed_address = address_of(packed), .task_count = task_count, .crc = kTileCrc}, nullptr);
}

Status GpuCodec::await(const Launch& launch) {
  for (os::Spinner spinner(std::chrono::microseconds(250));; spinner.spin_or_nap()) {
    const Result<bool> happened = session_.has_happened(launch.done);
    if (!happened) return happened.error();
    if (*happened) return {};
  }
}

std::optional<std::vector<uint64_t>> GpuCodec::crcs_of(const CrcPolynomial& polynomial,
                                                       std::span<const ConstBuffer> buffers) {
  const Result<LaunchLease> launch = lease_launch();
  if (!launch) return std::nullopt;
  uint64_t total_bytes = 0;
  for (const ConstBuffer& buffer : buffers) total_bytes += buffer.size;
  const uint64_t task_bytes =
      std::clamp(std::bit_ceil(total_bytes / gpu::kMostTasks), kLeastCrcTaskBytes, kMostCrcTaskBytes);

  // A buffer's short task is its first, so that every CRC is shifted by the same length to make room for the next.
  std::vector<std::pair<gpu::CrcTask, size_t>> tasks;  // Each with its buffer.
  for (size_t index = 0; const auto& [data, size_bytes] : buffers) {
    for (uint64_t left = size_bytes; left != 0; left -= tasks.back().first.size_bytes) {
      tasks.push_back({{address_of(data) + size_bytes - left, (left - 1) % task_bytes + 1}, index});
    }
    ++index;
  }
  const crc::Modulus modulus = modulus_of(polynomial);
  const uint64_t shift = modulus.x_to_the(8 * task_bytes);
  gpu::CrcTask* const listed = (*launch)->list().crcs;
  gpu::CodecLaunch arguments{.crc = kind_of(polynomial)};
  std::vector<uint64_t> crcs(buffers.size());
  for (std::span rest = tasks; !rest.empty(); rest = rest.subspan(arguments.task_count)) {
    arguments.task_count = static_cast<uint32_t>(std::min<size_t>(rest.size(), gpu::kMostTasks));
    for (uint32_t task = 0; task < arguments.task_count; ++task) listed[task] = rest[task].first;
    if (!start(**launch, {gpu::CodecKernel::checksum}, arguments, nullptr) || !await(**launch)) return std::nullopt;
    for (uint32_t task = 0; task < arguments.task_count; ++task) {
      uint64_t& crc = crcs[rest[task].second];
      crc = modulus.multiply(crc, shift) ^ listed[task].crc;
    }
  }
  return crcs;
}

}  // namespace headrace::io
