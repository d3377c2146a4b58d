#include "io/allocation.hpp"

#include <algorithm>
#include <cstring>

namespace headrace::io {

Result<std::unique_ptr<Allocation>> Allocation::make(std::shared_ptr<gpu::Driver> driver, Device device,
                                                     size_t size_bytes) {
  auto allocation = std::make_unique<Allocation>(std::move(driver), device, size_bytes);
  const size_t taken_bytes = std::max<size_t>(size_bytes, 1);  // Even an empty one has an address on its device.
  if (!device.is_gpu()) {
    Result<os::Mapping> mapping = os::Mapping::anonymous(taken_bytes);
    if (!mapping) return mapping.error();
    allocation->on_host_ = std::move(*mapping);
    allocation->data_ = allocation->on_host_.data();
    return allocation;
  }

  const Result<std::vector<GpuInfo>> gpus = allocation->driver_->gpus();
  if (!gpus) return gpus.error();
  if (static_cast<size_t>(device.index()) >= gpus->size()) {
    return Error{Errc::no_gpu,
                 "there is no " + to_string(device) + "; the last GPU is " + to_string(gpus->back().device)};
  }
  const Result<void*> data = allocation->driver_->allocate(device.index(), taken_bytes);
  if (!data) return data.error();
  allocation->data_ = static_cast<std::byte*>(*data);
  return allocation;
}

Allocation::~Allocation() {
  if (device_.is_gpu() && data_ != nullptr) driver_->free(device_.index(), data_);
}

Status Allocation::copy(Direction direction, size_t offset, std::byte* on_host, size_t size_bytes) const {
  if (device_.is_gpu()) return driver_->copy_now(device_.index(), direction, data_ + offset, on_host, size_bytes);
  const bool fills = direction == Direction::read;
  std::memcpy(fills ? data_ + offset : on_host, fills ? on_host : data_ + offset, size_bytes);
  return {};
}

}  // namespace headrace::io
