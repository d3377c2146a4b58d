#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "gpu/cuda/api.hpp"

namespace headrace::gpu::cuda {

/// Some of our kernels in one context, which must be current. Thread-safe.
class Module {
 public:
  enum class Image { movers, codec };

  Module(const Api& api, Image image, std::vector<const char*> kernel_names)
      : api_(api), image_(image), names_(std::move(kernel_names)), kernels_(names_.size()) {}

  /// Costs nothing once it has succeeded.
  Status load();
  void unload();
  /// By its place among the names. load() must have succeeded.
  CUfunction operator[](size_t kernel) const { return kernels_[kernel]; }

 private:
  const Api& api_;
  const Image image_;
  const std::vector<const char*> names_;
  std::mutex loading_;
  std::atomic<bool> loaded_ = false;
  CUmodule module_ = nullptr;
  std::vector<CUfunction> kernels_;
};

}  // namespace headrace::gpu::cuda
