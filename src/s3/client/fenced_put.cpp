#include "s3/client/fenced_put.hpp"

#include "s3/client/single_put.hpp"

namespace headrace::s3 {
namespace {

// A late PUT lands only once, and so does a try of ours whose answer was lost. A store that refuses more often than
// that does not understand the condition.
constexpr int kMostConditionalPuts = 3;

/// The header that says "the key is as it is now", or none if we may not look or the store gives no ETag.
Result<http::Fields> condition_of_no_change(Store& store, const Target& target, const StopCondition& stop) {
  http::Retry retry = store.new_retry(stop);
  const Result<Answer> answer = store.ask(target, {.request = {.method = "HEAD"}}, retry);
  if (!answer && answer.error().code == Errc::not_found) return http::Fields{{"if-none-match", "*"}};
  if (!answer && answer.error().code != Errc::permission_denied) return answer.error();
  const std::string etag(answer ? answer->head.header("etag") : "");
  return etag.empty() ? http::Fields() : http::Fields{{"if-match", etag}};
}

}  // namespace

Status put_fenced(Store& store, const Target& target, std::string_view bytes, const StopCondition& stop) {
  const std::string digest = protocol::digest_of(algorithm_of(store.settings().checksum), bytes);
  const auto put = [&](const http::Fields& condition) -> Status {
    http::Retry retry = store.new_retry(stop);
    Call call{.request = {.method = "PUT", .headers = condition, .body = http::Body::of(std::string(bytes))}};
    const Result<bool> stored = put_with_checksum(store, target, std::move(call), digest, retry);
    return stored ? Status() : stored.error();
  };
  for (int puts = 0; puts < kMostConditionalPuts; ++puts) {
    const Result<http::Fields> condition = condition_of_no_change(store, target, stop);
    if (!condition) return condition.error();
    if (condition->empty()) break;
    Status stored = put(*condition);
    if (stored) return stored;
    const Errc code = stored.error().code;
    if (code == Errc::unsupported) break;
    // A key that has changed gets 412, 409 while the other write is under way, or 404 if it was removed.
    if (code != Errc::invalid_argument && code != Errc::not_found) return stored;
  }
  return put({});
}

}  // namespace headrace::s3
