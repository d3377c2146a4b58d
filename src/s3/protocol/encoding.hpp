#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace headrace::s3::protocol {

/// A header or a query parameter, not encoded.
struct Field {
  std::string name;
  std::string value;

  bool operator==(const Field&) const = default;
};
using Fields = std::vector<Field>;

/// The value of the first field of that name.
std::optional<std::string_view> find_field(const Fields& fields, std::string_view name);

/// Escapes every byte but A-Z a-z 0-9 - . _ ~, with capital digits, as signatures require.
std::string uri_encode(std::string_view text);
/// The same, but slashes stay.
std::string uri_encode_path(std::string_view path);
/// Nothing if a % lacks its two digits. The result may hold any byte, zero included.
std::optional<std::string> uri_decode(std::string_view text);
/// The same, where + stands for a space: in a query, and in a listing made with encoding-type=url.
std::optional<std::string> form_decode(std::string_view text);

/// Reads what follows the ? of a URL, in order. "uploads" gives an empty value.
std::optional<Fields> parse_query(std::string_view query);
/// Encoded and sorted. This is the form that is signed, and it can be sent as it is.
std::string canonical_query(const Fields& parameters);

std::string to_hex(std::string_view bytes);  ///< In lower case.
std::optional<std::string> from_hex(std::string_view text);

std::string to_base64(std::string_view bytes);
/// Takes only what to_base64 gives: padded, and with no white space.
std::optional<std::string> from_base64(std::string_view text);

/// Compares in a time that does not depend on where they differ.
bool same_secret(std::string_view left, std::string_view right);

}  // namespace headrace::s3::protocol
