#pragma once

#include <string>
#include <string_view>

#include "headrace/result.hpp"

namespace headrace {

/// Without the white space at either end, carriage returns included.
std::string_view trim(std::string_view text);

/// Removes and returns the text up to the first separator.
std::string_view take_until(std::string_view& text, char separator);
/// Removes and returns a line, whether LF, CR LF or CR ends it.
std::string_view take_line(std::string_view& text);

/// Without one pair of matching quotes, single or double, around it.
std::string_view unquoted(std::string_view text);

template <typename Range>
std::string join(const Range& parts, std::string_view separator = ", ") {
  std::string text;
  std::string_view lead;
  for (const auto& part : parts) {
    text.append(lead).append(part);
    lead = separator;
  }
  return text;
}

/// Changes only A to Z, whatever the host program's locale.
std::string to_lower(std::string_view text);

/// Trimmed and in lower case, for comparing what people type.
std::string normalise(std::string_view text);

/// Reads 1/0, on/off, true/false or yes/no, in any case.
Result<bool> parse_switch(std::string_view text);

/// Reads a decimal number with no sign.
Result<uint64_t> parse_count(std::string_view text);
/// The same, where one that does not fit becomes the largest that does, for the caller's own limit to refuse.
Result<unsigned> parse_small_count(std::string_view text);

/// The same error, with "what was being done: " before its message.
Error within(std::string_view action, Error error);

}  // namespace headrace
