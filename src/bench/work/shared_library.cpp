#include "bench/work/shared_library.hpp"

#include <dlfcn.h>

#include "bench/work/failure.hpp"

namespace headrace::bench {

SharedLibrary::SharedLibrary(const std::string& path) : handle_(dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
  if (handle_ == nullptr) fail(dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps one for each thread.
}

void* SharedLibrary::find(const char* name) const { return dlsym(handle_, name); }

void* SharedLibrary::require(const char* name) const {
  void* const address = find(name);
  if (address == nullptr) fail(std::string("the library has no ") + name);
  return address;
}

}  // namespace headrace::bench
