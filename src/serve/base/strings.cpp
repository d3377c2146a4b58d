#include "serve/base/strings.hpp"

#include <sys/random.h>

#include <cerrno>

#include "serve/base/fault.hpp"

namespace headrace::serve {

std::string random_hex(size_t size_bytes) {
  std::string bytes(size_bytes, '\0');
  if (getrandom(bytes.data(), size_bytes, 0) != static_cast<ssize_t>(size_bytes)) {
    throw system_fault(errno, "draw a random name");
  }
  return s3::protocol::to_hex(bytes);
}

}  // namespace headrace::serve
