#pragma once

#include <cstdint>
#include <string_view>

namespace headrace::serve::api {

/// What the log and the metrics learn of a request that has ended.
struct Entry {
  std::string_view id;
  std::string_view peer;
  std::string_view access_key;
  std::string_view method;
  std::string_view path;  ///< Decoded. The query is left out, since it may hold a signature.
  std::string_view operation;
  int status = 0;  ///< 0 if the client left before a response began.
  std::string_view error;
  uint64_t received_bytes = 0;
  uint64_t sent_bytes = 0;
  bool by_rdma = false;
  bool rdma_declined = false;
  double seconds = 0;
};

}  // namespace headrace::serve::api
