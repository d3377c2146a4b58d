#include "base/text.hpp"

#include <algorithm>
#include <charconv>
#include <climits>

namespace headrace {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(std::min<size_t>(text.starts_with("\r\n") ? 2 : 1, text.size()));
  return line;
}

std::string_view unquoted(std::string_view text) {
  const bool is_quoted = text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::string normalise(std::string_view text) { return to_lower(trim(text)); }

Result<bool> parse_switch(std::string_view text) {
  const std::string word = normalise(text);
  if (word == "1" || word == "on" || word == "true" || word == "yes") return true;
  if (word == "0" || word == "off" || word == "false" || word == "no") return false;
  return Error{Errc::invalid_argument, "'" + std::string(text) + "' is neither on nor off"};
}

Result<uint64_t> parse_count(std::string_view text) {
  const std::string_view digits = trim(text);
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), count);
  if (error != std::errc() || end != digits.data() + digits.size()) {
    return Error{Errc::invalid_argument, "'" + std::string(text) + "' is not a whole number"};
  }
  return count;
}

Result<unsigned> parse_small_count(std::string_view text) {
  const Result<uint64_t> count = parse_count(text);
  if (!count) return count.error();
  return static_cast<unsigned>(std::min<uint64_t>(*count, UINT_MAX));
}

Error within(std::string_view action, Error error) {
  error.message = std::string(action) + ": " + error.message;
  return error;
}

}  // namespace headrace
