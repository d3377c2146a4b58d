#include "serve/api/metrics.hpp"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <map>
#include <mutex>

namespace headrace::serve::api {

struct Metrics::Families {
  template <template <typename> typename Builder, typename Kind>
  prometheus::Family<Kind>& family(Builder<Kind> builder, const std::string& name, const std::string& help) {
    return builder.Name("headrace_serve_" + name).Help(help).Register(registry);
  }

  /// Finding a series by its labels takes longer than a small GET does.
  std::pair<prometheus::Counter*, prometheus::Histogram*> series_of(std::string_view operation, int status) {
    const std::lock_guard lock(mutex);
    auto& found = series[{operation, status}];
    if (found.first == nullptr) {
      const prometheus::Histogram::BucketBoundaries bounds = {0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03,
                                                              0.1,    0.3,    1,     3,     10,   30};
      found = {&requests.Add({{"operation", std::string(operation)}, {"status", std::to_string(status)}}),
               &durations.Add({{"operation", std::string(operation)}}, bounds)};
    }
    return found;
  }

  prometheus::Registry registry;
  prometheus::Family<prometheus::Counter>& requests =
      family(prometheus::BuildCounter(), "requests_total", "Requests that have ended");
  prometheus::Family<prometheus::Histogram>& durations = family(
      prometheus::BuildHistogram(), "request_seconds", "From the end of a request's head to that of its response");
  prometheus::Family<prometheus::Counter>& bytes =
      family(prometheus::BuildCounter(), "bytes_total", "Bytes of bodies and of RDMA payloads");
  prometheus::Counter& http_received = bytes.Add({{"direction", "received"}, {"route", "http"}});
  prometheus::Counter& http_sent = bytes.Add({{"direction", "sent"}, {"route", "http"}});
  prometheus::Counter& rdma_received = bytes.Add({{"direction", "received"}, {"route", "rdma"}});
  prometheus::Counter& rdma_sent = bytes.Add({{"direction", "sent"}, {"route", "rdma"}});
  prometheus::Counter& declined =
      family(prometheus::BuildCounter(), "rdma_declined_total", "Requests whose token was not used").Add({});
  prometheus::Gauge& connections = family(prometheus::BuildGauge(), "connections", "Open connections").Add({});

  std::mutex mutex;
  /// The names of operations are literals.
  std::map<std::pair<std::string_view, int>, std::pair<prometheus::Counter*, prometheus::Histogram*>> series;
};

Metrics::Metrics() : families_(std::make_unique<Families>()) {}
Metrics::~Metrics() = default;

void Metrics::add(const Entry& entry) {
  Families& all = *families_;
  const auto [count, duration] = all.series_of(entry.operation, entry.status);
  count->Increment();
  duration->Observe(entry.seconds);
  (entry.by_rdma ? all.rdma_received : all.http_received).Increment(static_cast<double>(entry.received_bytes));
  (entry.by_rdma ? all.rdma_sent : all.http_sent).Increment(static_cast<double>(entry.sent_bytes));
  if (entry.rdma_declined) all.declined.Increment();
}

void Metrics::count_connection(int change) { families_->connections.Increment(change); }

std::string Metrics::text() const { return prometheus::TextSerializer().Serialize(families_->registry.Collect()); }

}  // namespace headrace::serve::api
