#include "base/printable.hpp"

#include "base/encoding.hpp"

namespace headrace {
namespace {

constexpr bool is_harmless(char32_t code) {
  const auto within = [code](char32_t first, char32_t last) { return code >= first && code <= last; };
  const bool control = code < 0x20 || within(0x7f, 0x9f);
  const bool reorders = code == 0x61c || within(0x200e, 0x200f) || within(0x2028, 0x202e) || within(0x2066, 0x2069);
  return !control && !reorders;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    if (const auto [code, size] = first_character(text); size != 0 && is_harmless(code)) {
      safe += code == '\\' ? R"(\\)" : text.substr(0, size);
      text.remove_prefix(size);
    } else {
      constexpr std::string_view kDigits = "0123456789abcdef";
      const auto byte = static_cast<unsigned char>(text.front());
      safe += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
      text.remove_prefix(1);
    }
  }
  return safe;
}

}  // namespace headrace
