#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"

/// What parsers share. Views point into the text that was passed.
namespace headrace::doctor {

using Words = std::vector<std::string_view>;
using Lines = std::vector<std::string>;

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }
inline bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
inline bool is_alphanumeric(char letter) {
  return is_digit(letter) || (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
}
inline bool is_word_letter(char letter) { return is_alphanumeric(letter) || letter == '_'; }
bool is_one_of(std::string_view word, std::initializer_list<std::string_view> choices);

/// Without trailing white space.
Words lines_of(std::string_view text);
/// Cut at runs of spaces and tabs.
Words words(std::string_view text);
/// Cut at each separator. The parts are trimmed, and empty ones dropped.
Words split(std::string_view text, char separator);
/// Cut at tabs and at runs of two or more spaces, as the cells of a table are.
Words cells(std::string_view text);
/// In columns, with a tab stop every eight.
size_t indent_of(std::string_view line);

/// The trimmed text after, before or between the first occurrences of marks. Empty if `mark` or `open` is absent; with
/// no `close` it runs to the end.
std::string_view after(std::string_view text, std::string_view mark);
std::string_view before(std::string_view text, std::string_view mark);
std::string_view between(std::string_view text, std::string_view open, std::string_view close);
/// The word that follows the mark, up to white space or a comma: word_after("a=1, b=2", "a=") is "1".
std::string_view word_after(std::string_view text, std::string_view mark);

struct Field {
  std::string_view key;
  std::string_view value;
};
/// "Link layer: Ethernet", cut at the first separator and trimmed. Absent with no separator or no key.
std::optional<Field> field_of(std::string_view line, char separator = ':');
/// "Link layer" and "Link-Layer" become "link_layer".
std::string key_of(std::string_view label);

/// A whole word that is a count: "42", "0x2a", "1,234,567". Absent for "n/a", "-1", "4x" and what does not fit.
std::optional<uint64_t> count_of(std::string_view word);
/// The finite number that the text begins with: 2.5 for "2.5GT/s", 26 for "26 C", 4 for "0x4".
std::optional<double> leading_number(std::string_view text);
/// As sysfs has it, from "3B:00.0", "0000:3b:00.0" or "00000000:3B:00.0". Empty for anything else.
std::string pci_address_of(std::string_view word);
/// The kernel writes a space in a mount's name as \040, and findmnt as \x20.
std::string unescape_mount_name(std::string_view text);

/// "1 line", "2 lines".
std::string counted(uint64_t count, std::string_view noun);
/// Quoted if need be, so that a name stays one word in a command that the user may paste into a shell.
std::string shell_word(std::string_view text);

}  // namespace headrace::doctor
