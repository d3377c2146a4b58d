#include "base/duration.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/text.hpp"

namespace headrace {
namespace {

using std::chrono::milliseconds;
using Fractional = std::chrono::duration<double, std::milli>;

struct TimeUnit {
  std::string_view name;
  milliseconds length;
};

constexpr std::array<TimeUnit, 5> kTimeUnits = {{{"d", std::chrono::days(1)},
                                                 {"h", std::chrono::hours(1)},
                                                 {"m", std::chrono::minutes(1)},
                                                 {"s", std::chrono::seconds(1)},
                                                 {"ms", milliseconds(1)}}};

std::optional<Fractional> read_time(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || !std::isfinite(number) || std::signbit(number)) return std::nullopt;
  const std::string_view name = trim(text.substr(end - text.data()));
  for (const TimeUnit& unit : kTimeUnits) {
    if (unit.name == (name.empty() ? "s" : name)) return number * unit.length;
  }
  return std::nullopt;
}

/// In the largest unit that divides it: "90s", "2h".
std::string spell_time(milliseconds time) {
  for (const TimeUnit& unit : kTimeUnits) {
    if (time >= unit.length && time % unit.length == milliseconds::zero()) {
      return std::to_string(time / unit.length).append(unit.name);
    }
  }
  return "0";
}

}  // namespace

Result<milliseconds> parse_duration(std::string_view text, milliseconds least, milliseconds most) {
  const std::optional<Fractional> time = read_time(normalise(text));
  if (!time || *time < least || *time > most) {
    return Error{Errc::invalid_argument,
                 "'" + std::string(text) + "' is not a time from " + spell_time(least) + " to " + spell_time(most) +
                     "; write seconds, such as 30 or 0.5, or add ms, m, h or d",
                 EINVAL};
  }
  return std::max(std::chrono::round<milliseconds>(*time), milliseconds(time->count() > 0 ? 1 : 0));
}

}  // namespace headrace
