#include "cli/figures.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "headrace/units.hpp"

namespace headrace::cli {

std::string format_time(double seconds) {
  if (seconds < 1e-3) return fmt::format("{:.1f} us", seconds * 1e6);
  return seconds < 1 ? fmt::format("{:.2f} ms", seconds * 1000) : fmt::format("{:.2f} s", seconds);
}

std::string format_speed(uint64_t bytes, double seconds) {
  const double speed = seconds > 0 ? static_cast<double>(bytes) / seconds : 0;
  return format_size(static_cast<uint64_t>(std::min(speed, 0x1p63))) + "/s";
}

}  // namespace headrace::cli
