#include "serve/base/strings.hpp"

#include <sys/random.h>

#include <algorithm>
#include <cerrno>

#include "serve/base/fault.hpp"

namespace headrace::serve {

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

size_t character_size(std::string_view text) {
  if (text.empty()) return 0;
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const size_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < size) return 0;
  uint32_t point = lead & (0x7fU >> size);
  for (const char next : text.substr(1, size - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    point = point << 6 | (next & 0x3f);
  }
  const bool overlong = (size == 3 && point < 0x800) || (size == 4 && point < 0x10000);
  const bool surrogate = point >= 0xd800 && point <= 0xdfff;
  return overlong || surrogate || point > 0x10ffff ? 0 : size;
}

bool is_utf8(std::string_view text) {
  while (const size_t size = character_size(text)) text.remove_prefix(size);
  return text.empty();
}

std::string random_hex(size_t size_bytes) {
  std::string bytes(size_bytes, '\0');
  if (getrandom(bytes.data(), size_bytes, 0) != static_cast<ssize_t>(size_bytes)) {
    throw system_fault(errno, "draw a random name");
  }
  return s3::protocol::to_hex(bytes);
}

}  // namespace headrace::serve
