#pragma once

#include <memory>
#include <string>

#include "serve/api/entry.hpp"

namespace headrace::serve::api {

/// Prometheus metrics. They name no bucket, key or client, so anybody may read them. Any thread may use it.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  void add(const Entry& entry);
  void count_connection(int change);
  std::string text() const;

 private:
  struct Families;
  std::unique_ptr<Families> families_;
};

}  // namespace headrace::serve::api
