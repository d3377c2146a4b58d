#pragma once

#include "serve/http/exchange.hpp"

namespace headrace::serve::http {

/// The status line and the headers, down to the blank line. A byte that could end a line becomes a space.
std::string format_head(const Head& head, std::optional<uint64_t> length, bool keep_alive);

/// The whole response to what never became a request. It closes the connection.
std::string format_refusal(const Fault& fault, const std::string& xml);

}  // namespace headrace::serve::http
