#pragma once

#include <memory>
#include <string>

#include "bench/libraries/kind.hpp"
#include "bench/work/library.hpp"
#include "headrace/export.hpp"

namespace headrace::bench {

/// Headrace's own API on the process's engine. The caller owns the result. It lives in a module that links
/// libheadrace, which the worker itself does not, so that loading the library can be timed.
extern "C" HEADRACE_API Library* headrace_bench_open_native();

/// The same for Headrace's S3 client, whose paths are URLs. A piece that is written is a whole object.
extern "C" HEADRACE_API Library* headrace_bench_open_s3();

/// Any library with cuFile's ABI. Setting 0 leaves the buffer unregistered, and 1 registers it.
std::unique_ptr<Library> load_cufile(const std::string& path);
inline constexpr unsigned kCuFileSettings = 2;

/// The disk's limit: plain reads and writes of host memory, at several sizes and depths.
std::unique_ptr<Library> make_disk();
inline constexpr unsigned kDiskSettings = 4;

/// No library: pread and pwrite, for one caller's blocking calls.
std::unique_ptr<Library> make_plain();
enum PlainSetting : unsigned {
  in_place,       ///< The arena is host memory.
  copied,         ///< Through a host buffer, and a copy that is waited for.
  copied_behind,  ///< Through two, so that one is read into while the other is copied.
};

/// The host buffers, each the size of a request, that a setting takes beside the arena.
constexpr unsigned bounce_slots(PlainSetting setting) {
  if (setting == in_place) return 0;
  return setting == copied_behind ? 2 : 1;
}

/// Only a cuFile library has a `path`.
std::unique_ptr<Library> load_library(Kind kind, const std::string& path);

}  // namespace headrace::bench
