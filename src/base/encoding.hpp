#pragma once

#include <string>
#include <string_view>

namespace headrace {

/// UTF-8 with no byte-order mark, from that or from UTF-16 with one. Other bytes, and damaged UTF-16, stay as they are.
std::string as_utf8(std::string bytes);

/// Whether the byte is a later one of a UTF-8 character.
constexpr bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }

struct Character {
  char32_t code = 0;
  size_t size_bytes = 0;  ///< 0 if there is none: the text is empty, cut short, overlong or otherwise not UTF-8.
};

Character first_character(std::string_view text);
bool is_utf8(std::string_view text);

/// Tables take this for the width, which holds unless characters are wide or combine.
size_t count_characters(std::string_view text);

/// The longest start of the text that fits and ends between characters.
std::string_view cut_to_bytes(std::string_view text, size_t most_bytes);

}  // namespace headrace
