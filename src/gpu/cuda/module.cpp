#include "gpu/cuda/module.hpp"

// Declares an array with the bytes of a file that the build made, and a zero after them.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name being declared.
#define HEADRACE_EMBED(name, file)                                                    \
  asm(".pushsection .rodata\n.balign 16\n.globl " #name "\n.hidden " #name "\n" #name \
      ":\n.incbin \"" HEADRACE_KERNEL_FOLDER "/" file "\"\n.byte 0\n.popsection");    \
  extern "C" const unsigned char name[]
// NOLINTEND(bugprone-macro-parentheses)

HEADRACE_EMBED(headrace_movers_fatbin, "kernels.fatbin");
HEADRACE_EMBED(headrace_movers_ptx, "kernels.ptx");
HEADRACE_EMBED(headrace_codec_fatbin, "codec_kernels.fatbin");
HEADRACE_EMBED(headrace_codec_ptx, "codec_kernels.ptx");

namespace headrace::gpu::cuda {

Status Module::load() {
  if (loaded_.load(std::memory_order_acquire)) return {};
  const std::lock_guard lock(loading_);
  if (loaded_.load()) return {};

  const bool is_codec = image_ == Image::codec;
  CUresult result = CUDA_SUCCESS;
  if (module_ == nullptr)
    result = api_.cuModuleLoadData(&module_, is_codec ? headrace_codec_fatbin : headrace_movers_fatbin);
  if (result != CUDA_SUCCESS)
    result = api_.cuModuleLoadData(&module_, is_codec ? headrace_codec_ptx : headrace_movers_ptx);
  for (size_t kernel = 0; kernel < names_.size() && result == CUDA_SUCCESS; ++kernel) {
    result = api_.cuModuleGetFunction(&kernels_[kernel], module_, names_[kernel]);
    // Asking about it makes a lazy driver load it now, and not at a launch that a running copy kernel would hold up.
    int registers = 0;
    if (result == CUDA_SUCCESS)
      result = api_.cuFuncGetAttribute(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, kernels_[kernel]);
  }
  loaded_.store(result == CUDA_SUCCESS, std::memory_order_release);
  return api_.check(result, "cannot load Headrace's kernels");
}

void Module::unload() {
  if (module_ != nullptr) api_.cuModuleUnload(module_);
}

}  // namespace headrace::gpu::cuda
