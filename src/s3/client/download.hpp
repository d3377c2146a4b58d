#pragma once

#include <optional>

#include "s3/client/rdma_negotiator.hpp"
#include "s3/client/version.hpp"

namespace headrace::s3 {

/// One range of an object, as a stream that outlives its requests: after a failure it asks for what is left. For one
/// thread at a time. It borrows its arguments.
class Download {
 public:
  Download(Store& store, const Version& version, uint64_t offset, uint64_t size_bytes, http::Retry& retry)
      : store_(store), version_(version), retry_(retry), offset_(offset), end_(offset + size_bytes) {}

  /// Asks for the range to be put in a window. If the server declines and sends a body, reading goes on with that.
  Result<TokenOutcome> try_token(const std::string& token);

  /// Fills `into` with the next bytes. The observer sees each of them once, whatever is asked for again.
  Status read(std::span<std::byte> into, const http::Connection::Observer& observer = {});

 private:
  Status request();
  Status adopt(Response response);
  Result<size_t> read_some(std::span<std::byte> into, const http::Connection::Observer& observer);
  Result<size_t> receive(std::span<std::byte> into, const http::Connection::Observer& observer);

  Store& store_;
  const Version& version_;
  http::Retry& retry_;
  uint64_t offset_;  // Of the next byte that the caller wants.
  const uint64_t end_;
  std::optional<Response> response_;
  uint64_t response_offset_ = 0;  // Of the next byte that the response has.
  uint64_t response_end_ = 0;
};

}  // namespace headrace::s3
