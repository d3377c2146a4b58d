#pragma once

#include <functional>
#include <memory>

#include "gpu/driver.hpp"
#include "headrace/units.hpp"
#include "os/io_queue.hpp"
#include "os/system_files.hpp"
#include "os/uring_queue.hpp"
#include "peer/vendor.hpp"

namespace headrace::io {

/// The sizes at which the engine changes strategy. Tests shrink them, so that a little data crosses every boundary.
struct Geometry {
  /// A power of two. Copies of 4 MiB reach 95% of a PCIe 5 link, and copies of 1 MiB about 80%.
  uint32_t slot_bytes = 4 * kMiB;
  size_t max_slots = 128;
  /// Shorter reads do not ask what is cached: asking costs as much as a hit, and read-ahead serves a miss well.
  uint64_t small_read_bytes = 128 * kKiB;
  /// Shorter writes are not worth a mapping.
  uint64_t mapped_write_bytes = 16 * kMiB;
  /// How much of the page cache is pinned as one. Each pin has a fixed cost, which is a tenth of its time at this size.
  uint64_t pin_window_bytes = 64 * kMiB;
  /// The CPU decodes and checksums while our kernels wait longer than this behind the program's. At one slot for each
  /// such wait, a GPU does no better than one core.
  std::chrono::nanoseconds longest_kernel_delay = std::chrono::milliseconds(2);
};

/// An engine's interfaces to the driver and the kernel, which tests replace.
struct Machine {
  std::shared_ptr<gpu::Driver> driver;
  os::SystemFiles system_files;
  std::function<Result<std::unique_ptr<os::IoQueue>>()> make_uring = os::make_uring_queue;
  /// If set, every queue is used through the wrapper that this gives for it.
  std::function<std::unique_ptr<os::IoQueue>(os::IoQueue&)> wrap_queue;
  peer::VendorLoader load_vendor = peer::load_vendor_library;
  Geometry geometry;
};

}  // namespace headrace::io
