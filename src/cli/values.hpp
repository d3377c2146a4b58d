#pragma once

// The values that options take. A parser turns a word into a Result.

#include <chrono>
#include <optional>
#include <string>

#include "base/duration.hpp"
#include "base/text.hpp"
#include "headrace/device.hpp"

namespace headrace::cli {

/// An Option's `take` that keeps what `parse` gives.
auto store(auto& target, auto parse) {
  return [&target, parse](const std::string& text) -> Status {
    auto value = parse(text);
    if (!value) return value.error();
    target = *std::move(value);
    return {};
  };
}

inline Result<std::string> some_text(const std::string& text) {
  if (text.empty()) return Error{Errc::invalid_argument, "it cannot be empty"};
  return text;
}

inline auto count_up_to(unsigned most) {
  return [most](std::string_view text) -> Result<unsigned> {
    const Result<uint64_t> count = parse_count(text);
    if (count && *count >= 1 && *count <= most) return static_cast<unsigned>(*count);
    return Error{Errc::invalid_argument,
                 "'" + std::string(text) + "' is not a whole number from 1 to " + std::to_string(most)};
  };
}

inline auto time_between(std::chrono::milliseconds least, std::chrono::milliseconds most) {
  return [least, most](std::string_view text) { return parse_duration(text, least, most); };
}

/// "auto" gives none.
inline Result<std::optional<Device>> device_or_auto(std::string_view text) {
  if (normalise(text) == "auto") return std::nullopt;
  const Result<Device> device = parse_device(text);
  if (!device) return device.error();
  return *device;
}

}  // namespace headrace::cli
