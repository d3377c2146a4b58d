#include "cli/terminal.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/encoding.hpp"
#include "cli/process.hpp"

namespace headrace::cli {

bool is_terminal(int descriptor) { return isatty(descriptor) == 1 && environment("TERM") != "dumb"; }

TerminalSize terminal_size(int descriptor) {
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return {};
  return {size.ws_col, size.ws_row};
}

std::string fit_to_line(std::string_view text, size_t columns) {
  // No character is wider in columns than it is long in bytes.
  return std::string(cut_to_bytes(text, columns - 1));
}

}  // namespace headrace::cli
