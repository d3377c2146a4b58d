#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/encoding.hpp"
#include "doctor/frame/text.hpp"

namespace headrace::doctor {

/// Throws if there is no `from`.
inline std::string with(std::string_view original, std::string_view from, std::string_view to) {
  std::string text(original);
  return text.replace(text.find(from), from.size(), to);
}

inline std::string with_all(std::string_view original, char from, std::string_view to) {
  std::string text;
  for (const char letter : original) text += letter == from ? std::string(to) : std::string(1, letter);
  return text;
}

/// As a terminal of that width shows it: tabs become spaces, and lines are cut anywhere.
inline std::string on_terminal(std::string_view original, size_t width) {
  std::string text;
  size_t column = 0;
  const auto put = [&](char letter) {
    const bool is_new_cell = !continues_character(letter);
    if (column == width && is_new_cell && letter != '\n') text += '\n', column = 0;
    text += letter;
    column = letter == '\n' ? 0 : column + (is_new_cell ? 1 : 0);
  };
  for (const char letter : original) {
    put(letter == '\t' ? ' ' : letter);
    while (letter == '\t' && column % 8 != 0) put(' ');
  }
  return text;
}

/// The text after each kind of harm that pasting does, by the harm's name.
inline std::vector<std::pair<std::string, std::string>> damaged_copies(std::string_view text) {
  const std::string whole(text);
  return {{"CRLF", with_all(text, '\n', "\r\n")},
          {"CR", with_all(text, '\n', "\r")},
          {"byte-order mark", "\xef\xbb\xbf" + whole},
          {"colour", "\x1b]0;title\a\x1b[01;32m" + with_all(text, '\n', "\x1b[0m\x1b[K\n\x1b[1m")},
          {"no-break spaces", with_all(text, ' ', "\u00a0")},
          {"trailing spaces", with_all(text, '\n', "  \n")},
          {"mail quotes", "> " + with_all(text, '\n', "\n> ")},
          {"code fence", "Here is what I get:\n```\n" + whole + "\n```\n"},
          {"prompts", "(base) ann@gpu7:~/work$ cd /\n[root@gpu7 /]# ./check\n" + whole + "\n[root@gpu7 /]# \n"},
          {"80 columns", on_terminal(text, 80)},
          {"120 columns", on_terminal(text, 120)}};
}

}  // namespace headrace::doctor
