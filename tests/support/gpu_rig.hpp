#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "gpu/driver.hpp"

namespace headrace::test {

/// A GPU as an application uses it: what tests do around the engine's calls. The contract tests run on a simulated one
/// and on a real one. A null stream is the default stream. Failures are reported to GoogleTest.
class GpuRig {
 public:
  /// Blocks a stream until it is opened or destroyed.
  class Gate {
   public:
    virtual ~Gate() = default;
    virtual void open() = 0;
  };

  class Graph {
   public:
    virtual ~Graph() = default;
    virtual void launch(gpu::Stream stream) = 0;
  };

  /// GPU memory in a context of its own, which goes with it.
  class ForeignMemory {
   public:
    virtual ~ForeignMemory() = default;
    virtual void* data() const = 0;
    virtual std::vector<std::byte> contents() const = 0;
  };

  virtual ~GpuRig() = default;

  virtual std::shared_ptr<gpu::Driver> driver() = 0;
  /// Makes the primary context of the first GPU current on this thread.
  virtual void make_current() = 0;
  virtual const void* current_context() = 0;

  virtual gpu::Stream make_stream() = 0;
  /// Of a green context, which has a part of the GPU and the primary context's memory. Null if there can be none.
  virtual gpu::Stream make_green_stream() { return nullptr; }
  /// Blocks a stream with a kernel that fills the GPU, until it is opened.
  virtual std::unique_ptr<Gate> fill_with_kernel(gpu::Stream stream) = 0;
  /// The same with one small block on each multiprocessor, as a persistent kernel has.
  virtual std::unique_ptr<Gate> spread_kernel(gpu::Stream stream) { return fill_with_kernel(stream); }
  virtual void fill_async(void* memory, std::byte value, size_t size_bytes, gpu::Stream stream) = 0;
  virtual void copy_async(void* to, const void* from, size_t size_bytes, gpu::Stream stream) = 0;
  virtual std::unique_ptr<Gate> close_gate(gpu::Stream stream) = 0;
  virtual void synchronize(gpu::Stream stream) = 0;
  /// As cudaFree does: waits for the whole GPU, and keeps other threads out of the driver meanwhile.
  virtual void free_something() = 0;
  virtual std::unique_ptr<Graph> capture(gpu::Stream stream, const std::function<void()>& work) = 0;
  virtual std::unique_ptr<ForeignMemory> allocate_in_new_context(size_t size_bytes) = 0;
};

/// The machine's first GPU, or why it cannot be used.
Result<std::unique_ptr<GpuRig>> make_real_gpu();

}  // namespace headrace::test
