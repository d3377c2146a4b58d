#include "cli/target.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/values.hpp"
#include "headrace/units.hpp"
#include "os/memory_room.hpp"

namespace headrace::cli {
namespace {

Status check_host_memory(uint64_t size_bytes) {
  // Page tables take 8 bytes for each 4 KiB, and reads in flight need some memory of their own.
  const uint64_t needed_bytes = size_bytes + size_bytes / 512 + std::min(size_bytes, 32 * kMiB);
  const auto [room_bytes, limit_bytes] = os::memory_room();
  if (needed_bytes <= room_bytes) return {};
  const std::string where =
      limit_bytes ? "under the cgroup's limit of " + format_size(*limit_bytes) : "on this machine";
  return Error{Errc::out_of_memory, fmt::format("it needs {} of host memory, and only {} is available {}",
                                                format_size(needed_bytes), format_size(room_bytes), where)};
}

}  // namespace

std::vector<Option> TransferFlags::options() {
  return {device_option(), cache_option(),
          flag("--sha256", "Print the digest of the bytes as they lie in that memory", sha256)};
}

Option TransferFlags::device_option() {
  return {"--device", "DEVICE", "auto (default: the first GPU, or else the host), cpu or cuda:N",
          store(device, device_or_auto)};
}

Option TransferFlags::cache_option() {
  return {"--cache", "POLICY", "auto (default), keep (fill the page cache) or bypass (go around it)",
          store(cache, parse_cache_policy)};
}

Result<Target> Target::choose(const TransferFlags& flags) {
  const auto engine = Engine::shared();
  if (!engine) return engine.error();
  Target target{.engine = *engine, .options = {.cache = flags.cache}};
  if (flags.device == Device::cpu()) return target;

  const auto gpus = engine->gpus();
  if (!gpus && !flags.device) {
    target.no_gpu_reason = gpus.error().message;
    return target;
  }
  target.device = flags.device.value_or(Device::cuda(0));
  const auto refusal = [&](Error error) { return within("cannot use " + to_string(target.device), std::move(error)); };
  if (!gpus) return refusal(gpus.error());
  const auto gpu = std::ranges::find(*gpus, target.device, &GpuInfo::device);
  if (gpu == gpus->end()) return refusal({Errc::no_gpu, "the last GPU is " + to_string(gpus->back().device)});
  target.gpu_name = gpu->name;
  return target;
}

Result<Memory> Target::allocate(uint64_t size_bytes) const {
  if (size_bytes == 0) return Memory();
  if (!device.is_gpu()) {
    if (Status fits = check_host_memory(size_bytes); !fits) return fits.error();
  }
  return engine.allocate(device, size_bytes);
}

}  // namespace headrace::cli
