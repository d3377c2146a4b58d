#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>

namespace headrace::bench {

/// "1234", "12.3", "0.123".
inline std::string three_digits(double value) {
  const int decimals = value > 0 ? std::clamp(2 - static_cast<int>(std::floor(std::log10(value))), 0, 3) : 0;
  return fmt::format("{:.{}f}", value, decimals);
}

}  // namespace headrace::bench
