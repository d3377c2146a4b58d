#pragma once

#include <sys/socket.h>

#include <string>
#include <string_view>

#include "headrace/result.hpp"

namespace headrace::s3::http {

/// An http:// or https:// URL, without its user name and password.
struct Url {
  bool tls = false;
  std::string host;  ///< In lower case. An IPv6 address keeps its brackets.
  std::string port;  ///< Empty for the scheme's own.
  std::string path;  ///< Encoded, as it was given. At least "/".
  std::string query;

  /// As in the Host header.
  std::string authority() const { return port.empty() ? host : host + ":" + port; }
  /// Without the query, which may hold a signature.
  std::string public_text() const { return (tls ? "https://" : "http://") + authority() + path; }
};

/// The error does not quote the text.
Result<Url> parse_url(std::string_view text);

/// By its spelling alone: no name is looked up.
bool is_loopback(std::string_view host);

/// Whether an address of AF_INET or AF_INET6 is link-local or otherwise that of a cloud's metadata service.
bool is_metadata_address(const sockaddr& address);

}  // namespace headrace::s3::http
