#include "headrace/engine.hpp"

#include "io/allocation.hpp"
#include "io/background.hpp"
#include "io/packer.hpp"
#include "io/stream_operation.hpp"
#include "io/tiny_read.hpp"

namespace headrace {
namespace {

// Never destroyed: at exit other threads may still be using it, and the CUDA driver may be gone.
std::atomic<const Engine*> shared_engine = nullptr;
os::ForkSafeLock shared_engine_lock;

constexpr bool kExclusive = true;

std::vector<Result<Receipt>> run_now(io::Runtime& runtime, Direction direction, const RangeList& list,
                                     const Options& options, bool exclusive) {
  io::Batch batch(runtime, direction, list, options, {.exclusive = exclusive});
  batch.run();
  return std::move(batch.outcomes());
}

uint64_t host_room_bytes(const void* address) {
  constexpr uint64_t kAddressSpaceBytes = uint64_t{1} << 57;
  return kAddressSpaceBytes - std::min(address_of(address), kAddressSpaceBytes);
}

ExtentSource fixed_extent(uint64_t offset, size_t size_bytes) {
  return [offset, size_bytes] { return Extent{.file_offset = offset, .size = size_bytes}; };
}

}  // namespace

Result<Engine> Engine::shared() {
  if (shared_engine.load() == nullptr) {
    const std::lock_guard lock(shared_engine_lock);
    if (shared_engine.load() == nullptr) {
      const Result<Settings> settings = Settings::from_environment();
      Result<Engine> engine = settings ? create(*settings) : settings.error();
      if (!engine) return engine;
      shared_engine.store(new Engine(*engine));
    }
  }
  return *shared_engine.load();
}

Result<Engine> Engine::create(const Settings& settings) { return create(settings, {.driver = gpu::system_driver()}); }

Result<Engine> Engine::create(const Settings& settings, io::Machine machine) {
  if (const Status valid = settings.validate(); !valid) return valid.error();
  return Engine(std::make_shared<io::RuntimeHolder>(settings, std::move(machine)));
}

Result<Receipt> Engine::read(const File& file, uint64_t offset, Buffer buffer, const Options& options) const {
  if (const auto receipt = io::try_tiny_read(holder_->runtime(), file, offset, buffer, options)) return *receipt;
  const ReadRange range{file, offset, buffer};
  return std::move(read({&range, 1}, options).front());
}

Result<Receipt> Engine::write(const File& file, uint64_t offset, ConstBuffer buffer, const Options& options) const {
  const WriteRange range{file, offset, buffer};
  return std::move(write({&range, 1}, options).front());
}

std::vector<Result<Receipt>> Engine::read(std::span<const ReadRange> ranges, const Options& options) const {
  return run_now(holder_->runtime(), Direction::read, io::RangeTable::list_of(ranges), options, !kExclusive);
}

std::vector<Result<Receipt>> Engine::write(std::span<const WriteRange> ranges, const Options& options) const {
  return run_now(holder_->runtime(), Direction::write, io::RangeTable::list_of(ranges), options, !kExclusive);
}

std::vector<Result<Receipt>> Engine::read(const RangeList& list, const Options& options) const {
  return run_now(holder_->runtime(), Direction::read, list, options, kExclusive);
}

std::vector<Result<Receipt>> Engine::write(const RangeList& list, const Options& options) const {
  return run_now(holder_->runtime(), Direction::write, list, options, kExclusive);
}

Status Engine::wait_for_writes(const Source& source, const Options& options) const {
  RangeList everything;
  everything.add(everything.add_source(source), 0, ConstBuffer(nullptr, SIZE_MAX));
  const io::WriteOrder::Turn turn(holder_->runtime().write_order(), io::claims_of(io::RangeTable::of(everything)));
  return turn.wait(stop_of(options));
}

Operation Engine::start_read(const File& file, uint64_t offset, Buffer buffer, const Options& options) const {
  const ReadRange range{file, offset, buffer};
  return start_read({&range, 1}, options);
}

Operation Engine::start_write(const File& file, uint64_t offset, ConstBuffer buffer, const Options& options) const {
  const WriteRange range{file, offset, buffer};
  return start_write({&range, 1}, options);
}

Operation Engine::start_read(std::span<const ReadRange> ranges, const Options& options) const {
  return Operation(
      io::Background::start(holder_, Direction::read, io::RangeTable::list_of(ranges), options, !kExclusive));
}

Operation Engine::start_write(std::span<const WriteRange> ranges, const Options& options) const {
  return Operation(
      io::Background::start(holder_, Direction::write, io::RangeTable::list_of(ranges), options, !kExclusive));
}

Operation Engine::start_read(RangeList list, const Options& options) const {
  return Operation(io::Background::start(holder_, Direction::read, std::move(list), options, kExclusive));
}

Operation Engine::start_write(RangeList list, const Options& options) const {
  return Operation(io::Background::start(holder_, Direction::write, std::move(list), options, kExclusive));
}

Status Engine::enqueue_read(CudaStream stream, const File& file, uint64_t offset, Buffer buffer, StreamCallback on_done,
                            const Options& options) const {
  return enqueue_read(stream, file, buffer, fixed_extent(offset, buffer.size), std::move(on_done), options);
}

Status Engine::enqueue_write(CudaStream stream, const File& file, uint64_t offset, ConstBuffer buffer,
                             StreamCallback on_done, const Options& options) const {
  return enqueue_write(stream, file, buffer, fixed_extent(offset, buffer.size), std::move(on_done), options);
}

Status Engine::enqueue_read(CudaStream stream, const File& file, Buffer buffer, ExtentSource extent,
                            StreamCallback on_done, const Options& options) const {
  auto* data = static_cast<std::byte*>(buffer.data);
  return io::enqueue(holder_->runtime(), stream,
                     {Direction::read, file, data, buffer.size, std::move(extent), std::move(on_done), options});
}

Status Engine::enqueue_write(CudaStream stream, const File& file, ConstBuffer buffer, ExtentSource extent,
                             StreamCallback on_done, const Options& options) const {
  auto* data = static_cast<std::byte*>(const_cast<void*>(buffer.data));
  return io::enqueue(holder_->runtime(), stream,
                     {Direction::write, file, data, buffer.size, std::move(extent), std::move(on_done), options});
}

Status Engine::enqueue_read(CudaStream stream, RangeList list, StreamCallback on_done, const Options& options) const {
  return io::enqueue(holder_->runtime(), stream, Direction::read, std::move(list), std::move(on_done), options);
}

Status Engine::enqueue_write(CudaStream stream, RangeList list, StreamCallback on_done, const Options& options) const {
  return io::enqueue(holder_->runtime(), stream, Direction::write, std::move(list), std::move(on_done), options);
}

Result<std::vector<TileIndex>> Engine::pack(const RangeList& list, std::span<const Section> sections, Buffer packed,
                                            const Options& options) const {
  return io::pack(holder_->runtime(), list, sections, packed, options);
}

Result<std::vector<GpuInfo>> Engine::gpus() const { return holder_->machine().driver->gpus(); }

Result<Memory> Engine::allocate(Device device, size_t size_bytes) const {
  auto allocation = io::Allocation::make(holder_->machine().driver, device, size_bytes);
  if (!allocation) return allocation.error();
  Memory memory;
  memory.allocation_ = std::move(*allocation);
  return memory;
}

Result<Location> Engine::locate(const void* address, size_t enough_bytes) const {
  const Result<std::optional<gpu::Region>> region = holder_->machine().driver->locate(address, enough_bytes);
  if (!region) return region.error();
  if (*region) return Location{Device::cuda((*region)->context.gpu), (*region)->end - address_of(address)};
  return Location{Device::cpu(), host_room_bytes(address)};
}

Result<uint64_t> Engine::reserved_bytes(const void* address) const {
  const Result<std::optional<gpu::Region>> region = holder_->machine().driver->locate(address, 1);
  if (!region) return region.error();
  return *region ? (*region)->reserved_end - address_of(address) : host_room_bytes(address);
}

Status Engine::io_uring_status() const {
  if (!settings().io_uring) return Error{Errc::unsupported, "io_uring is turned off in the settings"};
  const auto queue = holder_->machine().make_uring();
  return queue ? Status() : queue.error();
}

Status Engine::peer_status(const File& file) const {
  os::OpenFile* open = os::OpenFile::of(file);
  return open != nullptr ? holder_->runtime().peer().status(*open, settings().peer) : os::not_open();
}

void Engine::declare_buffer(Buffer buffer) const { holder_->runtime().peer().declare(buffer.data, buffer.size); }
void Engine::forget_buffer(const void* data) const { holder_->runtime().peer().forget(data); }

const Settings& Engine::settings() const { return holder_->settings(); }
Stats Engine::stats() const { return holder_->runtime().stats(); }

void Engine::publish(const Movement& movement) const {
  const stats::Call call({holder_->runtime().shared_counters(), movement.device},
                         movement.is_write ? Direction::write : Direction::read, movement.start);
  if (call.is_counted()) stats::CallRecorder(call).add(movement);
}

}  // namespace headrace
