#pragma once

#include <chrono>
#include <string_view>

#include "headrace/result.hpp"

namespace headrace {

/// Reads "30" or "0.5" as seconds, and "250ms", "30s", "1.5 m", "2h" or "7d", in any case. It is rounded to the nearest
/// millisecond, but only zero gives zero. A time outside the bounds is an error that states them.
Result<std::chrono::milliseconds> parse_duration(std::string_view text, std::chrono::milliseconds least,
                                                 std::chrono::milliseconds most);

}  // namespace headrace
