#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace headrace::cli {

/// One that can move its cursor.
bool is_terminal(int descriptor);

struct TerminalSize {
  size_t columns = 80;
  size_t rows = 24;
};
TerminalSize terminal_size(int descriptor);

/// Cuts printable text so that it does not wrap.
std::string fit_to_line(std::string_view text, size_t columns);

}  // namespace headrace::cli
