#include "bench/work/spending.hpp"

#include <sys/resource.h>

#include <fstream>
#include <string>

#include "bench/work/failure.hpp"
#include "headrace/units.hpp"

namespace headrace::bench {
namespace {

// From a line such as "VmHWM:  1234 kB".
std::optional<uint64_t> proc_field(const char* path, const std::string& name) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(name + ":")) return std::stoull(line.substr(name.size() + 1));
  }
  return std::nullopt;
}

uint64_t status_bytes(const std::string& name) {
  const std::optional<uint64_t> kib = proc_field("/proc/self/status", name);
  if (!kib) fail("/proc/self/status does not give " + name);
  return *kib * kKiB;
}

}  // namespace

double cpu_seconds() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

std::optional<uint64_t> storage_bytes(bool written) {
  return proc_field("/proc/self/io", written ? "write_bytes" : "read_bytes");
}

uint64_t reset_peak_memory() {
  std::ofstream("/proc/self/clear_refs") << "5";
  return status_bytes("VmRSS");
}

uint64_t peak_memory_bytes() { return status_bytes("VmHWM"); }

}  // namespace headrace::bench
