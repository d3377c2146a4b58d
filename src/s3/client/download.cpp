#include "s3/client/download.hpp"

#include <fmt/format.h>

#include <vector>

#include "s3/protocol/rdma_headers.hpp"

namespace headrace::s3 {
namespace {

constexpr uint64_t kSkipStepBytes = 256 * kKiB;

}  // namespace

Result<TokenOutcome> Download::try_token(const std::string& token) {
  response_.reset();  // The body that came for an earlier token.
  Call call = version_.ranged_get(offset_, end_ - offset_);
  call.request.headers.push_back({std::string(protocol::kRdmaToken), token});
  Result<Response> response = store_.send(version_.target, call, retry_.stop());
  if (!response) return response.error();
  const http::Head& head = response->head();
  if (head.ok() && !took_token(head)) {
    TokenOutcome outcome = TokenOutcome::declined(head);
    // If it is of no use, read() asks again and finds out why.
    if (version_.check(*response)) static_cast<void>(adopt(*std::move(response)));
    return outcome;
  }

  if (Status same = version_.check(*response); !same) return same.error();
  const std::string_view moved = head.header(protocol::kRdmaBytesTransferred);
  if (moved != std::to_string(end_ - offset_)) {
    return Error{Errc::io_error, fmt::format("the server reports '{:.20}' of {} bytes moved", moved, end_ - offset_),
                 EIO};
  }
  const std::optional<http::ContentRange> range = http::parse_content_range(head.header("content-range"));
  if (range && range->offset != offset_) return Error{Errc::unsupported, "the server moved another range"};
  return TokenOutcome{.taken = true};
}

Status Download::read(std::span<std::byte> into, const http::Connection::Observer& observer) {
  while (!into.empty()) {
    const Result<size_t> count = retry_.run([&] { return read_some(into, observer); });
    if (!count) return count.error();
    if (version_.has_ranges) retry_.forgive();  // Otherwise each try starts from nothing.
    offset_ += *count;
    into = into.subspan(*count);
  }
  return {};
}

Result<size_t> Download::read_some(std::span<std::byte> into, const http::Connection::Observer& observer) {
  if (!response_ || offset_ >= response_end_) {
    if (Status asked = request(); !asked) return asked.error();
  }
  for (std::vector<std::byte> unwanted; response_offset_ < offset_;) {
    unwanted.resize(std::min(offset_ - response_offset_, kSkipStepBytes));
    if (Result<size_t> count = receive(unwanted, {}); !count) return count;
  }
  return receive(into.first(std::min<uint64_t>(into.size(), response_end_ - offset_)), observer);
}

Result<size_t> Download::receive(std::span<std::byte> into, const http::Connection::Observer& observer) {
  Result<size_t> count = response_->connection().receive(into, observer);
  if (count && *count > 0) {
    response_offset_ += *count;
    return count;
  }
  response_.reset();
  return count ? Error{Errc::io_error, "the server's answer ended early", EIO} : count;
}

Status Download::request() {
  response_.reset();
  const Call call = version_.ranged_get(offset_, end_ - offset_);
  const auto ask = [&](const Target& target) {
    Result<Response> response = store_.send(target, call, retry_.stop());
    const Status same = response ? version_.check(*response) : response.error();
    return same ? adopt(*std::move(response)) : same;
  };
  if (version_.shortcut && ask({.url = *version_.shortcut})) return {};
  return ask(version_.target);
}

Status Download::adopt(Response response) {
  const http::Head& head = response.head();
  std::optional<http::ContentRange> range = http::parse_content_range(head.header("content-range"));
  // A 200 is taken for the whole only if it has a length, which Version::check() has compared.
  if (!range && head.status == 200 && !head.header("content-length").empty()) {
    range = {0, version_.size_bytes, version_.size_bytes};
  }
  if (!range || range->offset > offset_ || range->offset + range->size_bytes <= offset_) {
    return Error{Errc::unsupported, "the server did not send the range that was asked for"};
  }
  response_offset_ = range->offset;
  response_end_ = range->offset + range->size_bytes;
  response_.emplace(std::move(response));
  return {};
}

}  // namespace headrace::s3
