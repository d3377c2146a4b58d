#pragma once

#include <memory>
#include <optional>

#include "base/stop.hpp"
#include "s3/http/message.hpp"

namespace headrace::s3::http {

struct ConnectionSettings {
  std::string ca_bundle;
  std::chrono::milliseconds timeout{0};
};

/// One request after another, on a socket that is kept between them. The caller pulls each body into memory of its
/// choice, and all the work happens inside its calls. For one thread at a time.
///
/// Errc::io_error means that another try may succeed.
class Connection {
 public:
  explicit Connection(ConnectionSettings settings);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  /// Sees the bytes that receive() gives, in order, each piece while it is still in the core's cache. It must not
  /// throw.
  using Observer = std::function<void(std::span<const std::byte>)>;

  /// Returns when the response's headers have come.
  Result<Head> send(Request request, const StopCondition& stop);
  /// Fills `into`, unless the body ends or breaks off first. Then the next call gives 0 or the error.
  Result<size_t> receive(std::span<std::byte> into, const Observer& observer = {});
  /// The rest of a body that ought to be short.
  Result<std::string> receive_text();
  /// Lets go of the request. If its response is unfinished, that closes the socket.
  void finish();

 private:
  struct Callbacks;
  struct Handles;

  Status configure();
  /// Moves bytes until `is_enough` holds or the exchange is over.
  void pump(const std::function<bool()>& is_enough);
  /// libcurl hands over at once what it held back, and may be paused again.
  void resume();
  std::optional<Error> reason_to_give_up();
  Error error_of(int curl_code) const;

  void take_header(std::string_view line);
  void take_body(std::span<const std::byte> bytes);

  const ConnectionSettings settings_;
  std::unique_ptr<Handles> handles_;

  // Of the current exchange.
  Request request_;
  StopCondition stop_;
  Deadline last_progress_;
  std::optional<Deadline> stopped_at_;
  uint64_t sent_bytes_ = 0;
  Head head_;
  bool has_head_ = false;
  const Observer* observer_ = nullptr;  // Valid while there is room.
  std::span<std::byte> room_;           // What is still to fill of the caller's memory.
  std::string surplus_;                 // What libcurl gave beyond that,
  size_t surplus_taken_ = 0;            // and how much of it has been passed on since.
  size_t surplus_limit_ = 0;            // Past this, libcurl is paused.
  bool paused_ = false;
  bool over_ = true;
  std::optional<Error> failure_;
};

}  // namespace headrace::s3::http
