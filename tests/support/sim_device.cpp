#include "support/sim_device.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cstring>

#include "base/align.hpp"

namespace headrace::test {
namespace {

constexpr uint64_t kPinnedAddressBit = uint64_t{1} << 60;

/// The entry whose range holds `address`, or the end.
template <typename Map>
auto find_holder(Map& map, uint64_t address) {
  auto found = map.upper_bound(address);
  if (found == map.begin()) return map.end();
  --found;
  return address - found->first < found->second.size_bytes ? found : map.end();
}

}  // namespace

SimDevice::Recording::~Recording() {
  for (const auto& release : releases) release();
}

SimDevice::SimDevice(uint64_t seed, bool one_connection)
    : one_connection_(one_connection), dice_(seed), thread_([this] { run(); }) {}

SimDevice::~SimDevice() {
  {
    const std::lock_guard lock(queue_mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void* SimDevice::allocate(const gpu::Context& owner, size_t size_bytes) {
  const std::lock_guard lock(memory_mutex_);
  auto freed = freed_addresses_.extract(size_bytes);
  os::Mapping addresses = freed ? std::move(freed.mapped()) : *os::Mapping::anonymous(size_bytes);
  void* memory = addresses.data();
  mprotect(memory, addresses.size(), PROT_NONE);
  Allocation allocation{owner, size_bytes, std::move(addresses), *os::Mapping::anonymous(size_bytes)};
  allocations_.emplace(address_of(memory), std::move(allocation));
  return memory;
}

void SimDevice::free(void* memory) {
  const std::lock_guard lock(memory_mutex_);
  if (auto freed = allocations_.extract(address_of(memory))) {
    freed_addresses_.emplace(freed.mapped().size_bytes, std::move(freed.mapped().addresses));
  }
}

std::optional<gpu::Region> SimDevice::locate(const void* memory) {
  const std::lock_guard lock(memory_mutex_);
  const auto found = find_holder(allocations_, address_of(memory));
  if (found == allocations_.end()) return std::nullopt;
  const uint64_t end = found->first + found->second.size_bytes;
  return gpu::Region{found->second.owner, end, end};
}

uint64_t SimDevice::gpu_address_of(const void* pinned) { return address_of(pinned) | kPinnedAddressBit; }

void SimDevice::pin(uint64_t context_id, void* memory, size_t size_bytes) {
  const std::lock_guard lock(memory_mutex_);
  EXPECT_TRUE(pins_.emplace(gpu_address_of(memory), Pin{context_id, size_bytes}).second) << "pinned twice";
}

bool SimDevice::pin_file_pages(void* memory, size_t size_bytes) {
  std::vector<std::byte> pages(size_bytes);
  if (os::copy_through_kernel(Direction::write, static_cast<std::byte*>(memory), pages.data(), size_bytes) != 0) {
    return false;
  }
  const std::lock_guard lock(memory_mutex_);
  EXPECT_TRUE(pins_.emplace(gpu_address_of(memory), Pin{0, size_bytes, std::move(pages)}).second) << "pinned twice";
  return true;
}

void SimDevice::unpin(void* memory) {
  const std::lock_guard lock(memory_mutex_);
  EXPECT_EQ(pins_.erase(gpu_address_of(memory)), 1U) << "unpinned what was not pinned";
}

void SimDevice::forget_pins_of(uint64_t context_id) {
  const std::lock_guard lock(memory_mutex_);
  std::erase_if(pins_, [&](const auto& pin) { return pin.second.context_id == context_id; });
}

size_t SimDevice::pinned_bytes() {
  const std::lock_guard lock(memory_mutex_);
  size_t total = 0;
  for (const auto& [address, pin] : pins_) total += pin.size_bytes;
  return total;
}

std::byte* SimDevice::resolve(uint64_t gpu_address, size_t size_bytes) {
  const std::lock_guard lock(memory_mutex_);
  const auto holds_all = [&](auto found) {
    return gpu_address + size_bytes <= found->first + found->second.size_bytes;
  };
  if (const auto found = find_holder(allocations_, gpu_address); found != allocations_.end() && holds_all(found)) {
    return found->second.bytes.data() + (gpu_address - found->first);
  }
  if (const auto found = find_holder(pins_, gpu_address); found != pins_.end() && holds_all(found)) {
    if (!found->second.file_pages.empty()) return found->second.file_pages.data() + (gpu_address - found->first);
    return reinterpret_cast<std::byte*>(gpu_address & ~kPinnedAddressBit);
  }
  ADD_FAILURE() << "the GPU touched " << size_bytes << " bytes that are neither its own nor pinned";
  return nullptr;
}

void SimDevice::copy(uint64_t to, uint64_t from, size_t size_bytes) {
  std::byte* target = resolve(to, size_bytes);
  const std::byte* source = resolve(from, size_bytes);
  if (target != nullptr && source != nullptr) std::memcpy(target, source, size_bytes);
}

SimDevice::Queue& SimDevice::make_queue(uint64_t context_id) {
  const std::lock_guard lock(queue_mutex_);
  return queues_.emplace_back(Queue{.context_id = context_id});
}

void SimDevice::push(Queue& queue, Step step) {
  const std::lock_guard lock(queue_mutex_);
  if (queue.capture) return queue.capture->steps.push_back(std::move(step));
  queue.steps.emplace_back(submitted_++, std::move(step));
  changed_.notify_all();
}

bool SimDevice::is_idle(Queue& queue) {
  const std::lock_guard lock(queue_mutex_);
  return queue.steps.empty();
}

void SimDevice::wait_for(Queue& queue) {
  std::unique_lock lock(queue_mutex_);
  changed_.wait(lock, [&] { return queue.steps.empty(); });
}

void SimDevice::wait_for_all() {
  std::unique_lock lock(queue_mutex_);
  changed_.wait(lock, [&] { return finished_ == submitted_; });
}

void SimDevice::begin_capture(Queue& queue) {
  const std::lock_guard lock(queue_mutex_);
  queue.capture = std::make_shared<Recording>();
}

std::shared_ptr<SimDevice::Recording> SimDevice::end_capture(Queue& queue) {
  const std::lock_guard lock(queue_mutex_);
  return std::move(queue.capture);
}

bool SimDevice::add_release_if_capturing(Queue& queue, std::function<void()> release) {
  const std::lock_guard lock(queue_mutex_);
  if (queue.capture) queue.capture->releases.push_back(std::move(release));
  return queue.capture != nullptr;
}

SimDevice::Queue* SimDevice::choose_queue() {
  std::vector<Queue*> busy;
  for (Queue& queue : queues_) {
    if (queue.steps.empty()) continue;
    if (one_connection_ && queue.steps.front().first == finished_) return &queue;
    busy.push_back(&queue);
  }
  return busy[dice_() % busy.size()];
}

void SimDevice::run() {
  std::unique_lock lock(queue_mutex_);
  while (true) {
    changed_.wait(lock, [this] { return closing_ || finished_ != submitted_; });
    if (closing_) return;
    Queue& queue = *choose_queue();
    Step& step = queue.steps.front().second;
    lock.unlock();
    if (dice_() % 16 == 0) std::this_thread::sleep_for(std::chrono::microseconds(dice_() % 100));
    const bool finished = step();
    if (finished) step = nullptr;
    if (!finished) std::this_thread::yield();
    lock.lock();
    if (!finished) continue;
    queue.steps.pop_front();
    ++finished_;
    changed_.notify_all();
  }
}

}  // namespace headrace::test
