#pragma once

#include <cstdint>
#include <string>

namespace headrace::cli {

/// "3.5 GiB/s"
std::string format_speed(uint64_t bytes, double seconds);

/// "9.5 us", "12.50 ms", "3.00 s"
std::string format_time(double seconds);

}  // namespace headrace::cli
