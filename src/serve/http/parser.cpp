// The only file that includes Boost.Beast, which is slow to compile.

#include "serve/http/parser.hpp"

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/error.hpp>
#include <boost/beast/http/status.hpp>
#include <limits>

#include "base/text.hpp"

namespace headrace::serve::http {

namespace beast = boost::beast;

class Parser::Beast final : public beast::http::basic_parser<true> {
 public:
  Beast() {
    header_limit(kMaxHeadBytes);
    body_limit(std::numeric_limits<uint64_t>::max());
    request.headers.reserve(16);
  }

  /// False if it needs more input.
  bool step(std::string_view& input, size_t size_bytes) {
    Failure failure;
    input.remove_prefix(put(boost::asio::const_buffer(input.data(), size_bytes), failure));
    if (failure && failure != beast::http::error::need_more) {
      throw Fault(kBadRequest, "The request is not valid HTTP: " + failure.message());
    }
    return !failure;
  }

  Request request;
  std::span<char> room;  ///< For body bytes.

 private:
  using Failure = beast::error_code;
  using Text = beast::string_view;

  void on_request_impl(beast::http::verb, Text method, Text target, int, Failure&) override {
    request.method.assign(method.data(), method.size());
    request.target.assign(target.data(), target.size());
  }
  void on_field_impl(beast::http::field, Text name, Text value, Failure&) override {
    if (is_header_done()) return;  // HTTP's own trailers mean nothing to S3.
    if (request.headers.size() == kMaxHeaders) throw Fault(kHeadTooLarge, "The request has more than 256 headers");
    request.headers.push_back({to_lower({name.data(), name.size()}), std::string(value.data(), value.size())});
  }
  size_t on_chunk_body_impl(uint64_t, Text body, Failure&) override {
    const size_t count = body.copy(room.data(), room.size());
    room = room.subspan(count);
    return count;
  }

  void on_response_impl(int, Text, int, Failure&) override {}
  void on_header_impl(Failure&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, Failure&) override {}
  size_t on_body_impl(Text, Failure&) override { return 0; }
  void on_chunk_header_impl(uint64_t, Text, Failure&) override {}
  void on_finish_impl(Failure&) override {}
};

namespace {

/// A proxy in front of us must not be able to find another end of the body than we do.
void check_framing(const Request& request) {
  size_t encodings = 0;
  for (const auto& [name, value] : request.headers) {
    if (name != "transfer-encoding") continue;
    if (to_lower(value) != "chunked") throw Fault(kNotImplemented, "Only the chunked Transfer-Encoding is supported");
    ++encodings;
  }
  if (encodings != (request.chunked ? 1 : 0) || (request.chunked && request.header("content-length"))) {
    throw Fault(kBadRequest, "The request gives the length of its body in two ways");
  }
}

}  // namespace

Parser::Parser() : beast_(std::make_unique<Beast>()) {}
Parser::~Parser() = default;

std::optional<Request> Parser::take_head(std::string_view& input) {
  // Some clients end a body with a line break that its length leaves out.
  while (searched_bytes_ == 0 && input.starts_with("\r\n")) input.remove_prefix(2);
  if (input.empty() || input == "\r") return {};
  if (input[0] < 'A' || input[0] > 'Z') throw Fault(kBadRequest, "This port speaks plain HTTP, and that is not HTTP");

  const std::string_view head = input.substr(0, kMaxHeadBytes);
  size_t end = head.find('\n', searched_bytes_);
  for (; end != std::string_view::npos; end = head.find('\n', end + 1)) {
    if (head[end - 1] != '\r') throw Fault(kBadRequest, "Each line of an HTTP request must end with CR LF");
    if (head[end - 2] == '\n') break;
  }
  searched_bytes_ = head.size();
  if (end == std::string_view::npos) {
    if (head.size() == kMaxHeadBytes) throw Fault(kHeadTooLarge, "The request's line and headers exceed 32 KiB");
    return {};
  }

  if (!beast_->step(input, end + 1)) throw Fault(kBadRequest, "The request is not valid HTTP");
  Request request = std::move(beast_->request);
  if (const auto length = beast_->content_length()) request.content_length = *length;
  request.chunked = beast_->chunked();
  request.keep_alive = beast_->keep_alive();
  check_framing(request);
  return request;
}

size_t Parser::take_chunked(std::string_view& input, std::span<char> into) {
  beast_->room = into;
  while (!done() && !input.empty() && !beast_->room.empty()) {
    if (beast_->step(input, input.size())) continue;
    if (input.size() >= kMaxHeadBytes) throw Fault(kHeadTooLarge, "A chunk's header or trailer exceeds 32 KiB");
    break;
  }
  return into.size() - beast_->room.size();
}

bool Parser::done() const { return beast_->is_done(); }

std::string_view reason_of(int status) {
  const auto reason = beast::http::obsolete_reason(beast::http::int_to_status(status));
  return {reason.data(), reason.size()};
}

}  // namespace headrace::serve::http
