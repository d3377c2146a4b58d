#include "s3/http/url.hpp"

#include <arpa/inet.h>
#include <curl/curl.h>

#include <array>
#include <cstring>
#include <memory>

#include "base/text.hpp"
#include "rdma/ip.hpp"

namespace headrace::s3::http {
namespace {

std::string part_of(CURLU* url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  curl_url_get(url, part, &text, flags);
  const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
  return text != nullptr ? text : "";
}

}  // namespace

Result<Url> parse_url(std::string_view text) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
  if (!url) throw std::bad_alloc();
  const CURLUcode code = text.find('\0') != std::string_view::npos
                             ? CURLUE_MALFORMED_INPUT
                             : curl_url_set(url.get(), CURLUPART_URL, std::string(text).c_str(), CURLU_PATH_AS_IS);
  const std::string scheme = part_of(url.get(), CURLUPART_SCHEME);
  if (code != CURLUE_OK && code != CURLUE_BAD_SCHEME && code != CURLUE_UNSUPPORTED_SCHEME) {
    return Error{Errc::invalid_argument, std::string("it is not a valid URL: ") + curl_url_strerror(code)};
  }
  if (scheme != "http" && scheme != "https") {
    return Error{Errc::invalid_argument, "it does not begin with https:// or http://"};
  }
  return Url{.tls = scheme == "https",
             .host = normalise(part_of(url.get(), CURLUPART_HOST)),
             .port = part_of(url.get(), CURLUPART_PORT, CURLU_NO_DEFAULT_PORT),
             .path = part_of(url.get(), CURLUPART_PATH),
             .query = part_of(url.get(), CURLUPART_QUERY)};
}

bool is_loopback(std::string_view host) {
  std::array<unsigned char, 4> address{};
  if (inet_pton(AF_INET, std::string(host).c_str(), address.data()) == 1) return address[0] == 127;
  return host == "localhost" || host == "[::1]";
}

bool is_metadata_address(const sockaddr& address) {
  rdma::Address named = rdma::ipv4(0, 0, 0, 0);
  if (address.sa_family == AF_INET) {
    std::memcpy(&named.bytes[rdma::kIpv4Offset], &reinterpret_cast<const sockaddr_in&>(address).sin_addr,
                sizeof(in_addr));
  } else {
    std::memcpy(named.bytes.data(), &reinterpret_cast<const sockaddr_in6&>(address).sin6_addr, sizeof(in6_addr));
  }
  const rdma::Address host = rdma::destination_of(named);
  return rdma::is_link_local(host) || rdma::is_cloud_metadata(host);
}

}  // namespace headrace::s3::http
