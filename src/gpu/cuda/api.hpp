#pragma once

#include <cuda.h>

#include <string_view>

#include "headrace/result.hpp"

namespace headrace::gpu::cuda {

// Every function here is in the driver of CUDA 12.0. cuda.h turns some of the names into versioned ones.
#define HEADRACE_CUDA_FUNCTIONS(X)     \
  X(cuCtxDestroy)                      \
  X(cuCtxEnablePeerAccess)             \
  X(cuCtxGetCurrent)                   \
  X(cuCtxGetDevice)                    \
  X(cuCtxGetId)                        \
  X(cuCtxGetStreamPriorityRange)       \
  X(cuCtxPopCurrent)                   \
  X(cuCtxPushCurrent)                  \
  X(cuCtxSetLimit)                     \
  X(cuDeviceGetCount)                  \
  X(cuDeviceGetName)                   \
  X(cuDeviceGetP2PAttribute)           \
  X(cuDeviceGetPCIBusId)               \
  X(cuDevicePrimaryCtxGetState)        \
  X(cuDevicePrimaryCtxRetain)          \
  X(cuDeviceTotalMem)                  \
  X(cuEventCreate)                     \
  X(cuEventDestroy)                    \
  X(cuEventQuery)                      \
  X(cuEventRecord)                     \
  X(cuFuncGetAttribute)                \
  X(cuGetErrorName)                    \
  X(cuGetErrorString)                  \
  X(cuGraphRetainUserObject)           \
  X(cuInit)                            \
  X(cuLaunchHostFunc)                  \
  X(cuLaunchKernel)                    \
  X(cuMemAlloc)                        \
  X(cuMemFree)                         \
  X(cuMemGetHandleForAddressRange)     \
  X(cuMemGetInfo)                      \
  X(cuMemHostGetDevicePointer)         \
  X(cuMemHostRegister)                 \
  X(cuMemHostUnregister)               \
  X(cuMemcpy2DAsync)                   \
  X(cuMemcpyAsync)                     \
  X(cuMemcpyDtoHAsync)                 \
  X(cuMemcpyHtoDAsync)                 \
  X(cuModuleGetFunction)               \
  X(cuModuleLoadData)                  \
  X(cuModuleUnload)                    \
  X(cuPointerGetAttributes)            \
  X(cuStreamCreateWithPriority)        \
  X(cuStreamDestroy)                   \
  X(cuStreamGetCtx)                    \
  X(cuStreamSynchronize)               \
  X(cuStreamWaitEvent)                 \
  X(cuStreamWriteValue32)              \
  X(cuThreadExchangeStreamCaptureMode) \
  X(cuUserObjectCreate)

/// The driver's entry points.
struct Api {
  // NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name being declared.
#define HEADRACE_DECLARE(name) decltype(&::name) name = nullptr;
  HEADRACE_CUDA_FUNCTIONS(HEADRACE_DECLARE)
#undef HEADRACE_DECLARE

  // Versions of functions that newer headers no longer declare.
  CUresult (*create_context)(CUcontext*, unsigned flags, CUdevice) = nullptr;
  CUresult (*elapsed_time)(float* milliseconds, CUevent start, CUevent end) = nullptr;
  CUresult (*get_capture_info)(CUstream, CUstreamCaptureStatus*, cuuint64_t* id, CUgraph*, const CUgraphNode** nodes,
                               size_t* node_count) = nullptr;

  // Null in drivers before CUDA 12.4 and 12.8.
  CUresult (*get_green_context)(CUstream, void** green_context) = nullptr;
  CUresult (*copy_batch)(CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count, void* attributes,
                         size_t* attribute_starts, size_t attribute_count, size_t* failed, CUstream) = nullptr;

  /// Loads libcuda.so.1 for good, without starting it.
  static Result<Api> load();

  Error error(CUresult result, std::string_view action) const;
  Status check(CUresult result, std::string_view action) const {
    return result == CUDA_SUCCESS ? Status() : error(result, action);
  }

  template <typename Call>
  CUresult with_context(CUcontext context, Call call) const {
    if (const CUresult pushed = cuCtxPushCurrent(context); pushed != CUDA_SUCCESS) return pushed;
    const CUresult result = call();
    cuCtxPopCurrent(&context);
    return result;
  }
};

inline CUdeviceptr device_pointer(const void* memory) { return reinterpret_cast<CUdeviceptr>(memory); }

}  // namespace headrace::gpu::cuda
