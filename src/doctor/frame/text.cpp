#include "doctor/frame/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace headrace::doctor {
namespace {

constexpr std::string_view kBlanks = " \t";
constexpr size_t kNowhere = std::string_view::npos;

std::optional<uint64_t> whole_number(std::string_view digits, int base) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  if (error != std::errc() || end != digits.data() + digits.size()) return std::nullopt;
  return number;
}

}  // namespace

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, word) != choices.end();
}

Words lines_of(std::string_view text) {
  Words lines;
  while (!text.empty()) {
    const std::string_view line = take_until(text, '\n');
    lines.push_back(line.substr(0, line.find_last_not_of(" \t\r") + 1));
  }
  return lines;
}

Words words(std::string_view text) {
  Words found;
  for (text = trim(text); !text.empty(); text = trim(text.substr(found.back().size()))) {
    found.push_back(text.substr(0, text.find_first_of(" \t\r\n")));
  }
  return found;
}

Words split(std::string_view text, char separator) {
  Words parts;
  while (!text.empty()) {
    if (const std::string_view part = trim(take_until(text, separator)); !part.empty()) parts.push_back(part);
  }
  return parts;
}

Words cells(std::string_view text) {
  Words found;
  for (std::string_view part : split(text, '\t')) {
    for (; !part.empty(); part = trim(part.substr(found.back().size())))
      found.push_back(part.substr(0, part.find("  ")));
  }
  return found;
}

size_t indent_of(std::string_view line) {
  size_t columns = 0;
  for (const char blank : line.substr(0, line.find_first_not_of(kBlanks))) {
    columns += blank == '\t' ? 8 - columns % 8 : 1;
  }
  return columns;
}

std::string_view after(std::string_view text, std::string_view mark) {
  const size_t at = text.find(mark);
  return at == kNowhere ? std::string_view() : trim(text.substr(at + mark.size()));
}

std::string_view before(std::string_view text, std::string_view mark) {
  const size_t at = text.find(mark);
  return at == kNowhere ? std::string_view() : trim(text.substr(0, at));
}

std::string_view between(std::string_view text, std::string_view open, std::string_view close) {
  const size_t at = text.find(open);
  if (at == kNowhere) return {};
  text.remove_prefix(at + open.size());
  return trim(text.substr(0, text.find(close)));
}

std::string_view word_after(std::string_view text, std::string_view mark) {
  const std::string_view rest = after(text, mark);
  return rest.substr(0, rest.find_first_of(" \t\n,"));
}

std::optional<Field> field_of(std::string_view line, char separator) {
  const size_t at = line.find(separator);
  if (at == kNowhere || trim(line.substr(0, at)).empty()) return std::nullopt;
  return Field{trim(line.substr(0, at)), trim(line.substr(at + 1))};
}

std::string key_of(std::string_view label) {
  std::string key;
  for (const char letter : normalise(label)) {
    if (is_alphanumeric(letter)) {
      key += letter;
    } else if (!key.empty() && key.back() != '_') {
      key += '_';
    }
  }
  if (key.ends_with('_')) key.pop_back();
  return key;
}

std::optional<uint64_t> count_of(std::string_view word) {
  word = trim(word);
  if (word.starts_with("0x") || word.starts_with("0X")) return whole_number(word.substr(2), 16);
  std::string digits(word.substr(0, word.find(',')));
  for (word.remove_prefix(digits.size()); !word.empty(); word.remove_prefix(4)) {
    if (digits.empty() || word.size() < 4 || word[0] != ',') return std::nullopt;
    digits += word.substr(1, 3);
  }
  return whole_number(digits, 10);
}

std::optional<double> leading_number(std::string_view text) {
  text = trim(text);
  const std::string_view digits =
      text.substr(0, text.find_first_not_of(text.starts_with("0x") ? "0123456789abcdefABCDEFx" : "0123456789,"));
  if (digits.starts_with("0x") || contains(digits, ",")) {
    if (const auto count = count_of(digits)) return static_cast<double>(*count);
  }
  double number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) return std::nullopt;
  return std::isfinite(number) ? std::optional(number) : std::nullopt;
}

std::string pci_address_of(std::string_view word) {
  constexpr size_t kShortBytes = sizeof("3b:00.0") - 1;
  if (word.size() < kShortBytes) return "";
  const std::string_view tail = word.substr(word.size() - kShortBytes);
  const std::string_view head = word.substr(0, word.size() - kShortBytes);
  if (tail[2] != ':' || tail[5] != '.' || !whole_number(tail.substr(0, 2), 16) ||
      !whole_number(tail.substr(3, 2), 16) || !whole_number(tail.substr(6), 8)) {
    return "";
  }
  if (head.empty()) return "0000:" + normalise(tail);
  const auto domain = head.ends_with(':') ? whole_number(head.substr(0, head.size() - 1), 16) : std::nullopt;
  return domain && head.size() > 4 ? fmt::format("{:04x}:{}", *domain, normalise(tail)) : "";
}

std::string unescape_mount_name(std::string_view text) {
  std::string name;
  while (!text.empty()) {
    std::optional<uint64_t> code;
    if (text.size() >= 4 && text[0] == '\\') {
      code = text[1] == 'x' ? whole_number(text.substr(2, 2), 16) : whole_number(text.substr(1, 3), 8);
    }
    const bool is_escape = code && *code <= UINT8_MAX;
    name += is_escape ? static_cast<char>(*code) : text[0];
    text.remove_prefix(is_escape ? 4 : 1);
  }
  return name;
}

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string shell_word(std::string_view text) {
  const auto is_safe = [](char letter) { return is_alphanumeric(letter) || contains("_-+./:@,=", {&letter, 1}); };
  if (!text.empty() && std::ranges::all_of(text, is_safe)) return std::string(text);
  std::string quoted = "'";
  for (const char letter : text) quoted += letter == '\'' ? std::string(R"('"'"')") : std::string(1, letter);
  return quoted + "'";
}

}  // namespace headrace::doctor
