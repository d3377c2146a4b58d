#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "headrace/rdma.hpp"
#include "os/descriptor.hpp"

namespace headrace::test {

/// Just enough of S3 on loopback, with one bucket, no signatures and whatever faults a test asks for.
class FakeStore {
 public:
  using Map = std::map<std::string, std::string>;

  enum class Tokens {
    ignored,         ///< As by a server that knows nothing of them, and checks no checksum.
    taken,           ///< Properly.
    half_moved,      ///< It moves half of the window, and calls that a success.
    answered_empty,  ///< A GET gets 200 with no body and no reply header.
    refused,         ///< 501.
  };

  enum class Checksums {
    ignored,         ///< It keeps none.
    kept,            ///< As by AWS.
    only_composite,  ///< It refuses a request for a full-object checksum of a multipart upload.
  };

  /// What is known of an object beside its bytes, which a test may change without it.
  struct Description {
    Map metadata;
    std::string checksum_header;
    std::string checksum;
    std::vector<size_t> part_sizes;  ///< Of a multipart upload.
  };

  struct Request {
    std::string method;
    std::string key;
    Map query;
    Map headers;
    std::string body;

    bool has_token() const { return headers.contains("x-amz-rdma-token"); }
  };

  struct Reply {
    int status = 200;
    Map headers;
    std::string body;
    size_t cut_at = SIZE_MAX;  ///< The connection closes after this much of the body.
    bool stalls = false;       ///< Or rather, it stays silent from there on.
  };

  FakeStore();
  FakeStore(const FakeStore&) = delete;
  FakeStore& operator=(const FakeStore&) = delete;
  ~FakeStore();

  std::string url() const { return "http://127.0.0.1:" + std::to_string(port_); }
  size_t connections() const { return connections_; }
  /// Uses a token as a server would, to write one byte.
  bool can_write_with(const std::string& token);
  /// In place of one that has only TCP.
  void move_bytes_with(rdma::Server server) { rdma_ = std::move(server); }

  // Requests are served one at a time, under this lock. Tests use the rest between calls, or from `tamper`.
  std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }
  Tokens tokens = Tokens::ignored;
  bool refuses_part_tokens = false;  ///< With 501 and no reply header, as versitygw does.
  bool heeds_conditions = true;      ///< On a PutObject.
  std::function<void(const Request&, Reply&)> tamper;
  Checksums checksums = Checksums::kept;
  Map objects;
  std::map<std::string, Description> descriptions;
  std::map<std::string, std::map<int, std::string>> uploads;
  std::vector<Request> log;  ///< Without bodies.

 private:
  void converse(int socket);
  Reply answer(Request& request);
  Reply get(const Request& request);
  Reply head(const Request& request);
  Reply put(Request& request);
  Reply start_upload(const Request& request);
  Reply complete_upload(const Request& request);
  void move_by_token(const Request& request, std::string& bytes, Reply& reply);

  std::map<std::string, Map> upload_headers_;  // Of the request that started each.
  rdma::Server rdma_;
  os::Descriptor listener_;
  int port_ = 0;
  std::atomic<size_t> connections_ = 0;
  std::mutex mutex_;
  std::vector<os::Descriptor> sockets_;
  std::vector<std::jthread> conversations_;
  std::jthread acceptor_;
};

}  // namespace headrace::test
