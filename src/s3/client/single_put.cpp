#include "s3/client/single_put.hpp"

#include "s3/client/link_put.hpp"
#include "s3/client/token_put.hpp"

namespace headrace::s3 {
namespace {

// For less, the extra trip costs more than a body that is refused.
constexpr uint64_t kAskBeforeBytes = kMiB;

/// An object that one request can carry.
class ShortWrite {
 public:
  ShortWrite(Core& core, const Destination& destination, const Payload& payload, const StopCondition& stop)
      : core_(core),
        destination_(destination),
        payload_(payload),
        retry_(core.store.new_retry(stop)),
        token_put_(core, destination, payload, retry_) {}

  Result<Receipt> run() && {
    const Result<RouteChoice> way = payload_.size() > 0 ? core_.tokens.check_policy(offer_tokens()) : RouteChoice();
    Status written = way ? Status() : way.error();
    if (way && way->route == Route::http) written = put_object();
    if (!written) return token_put_.clean_up_after(written.error());
    for (const auto& [use, outcome] : offers_) core_.tokens.confirm_fallback(use, outcome);
    Receipt receipt = way->receipt(payload_.size(), retry_.retries());
    receipt.set_verified(confirmed_);
    return receipt;
  }

 private:
  Result<RouteChoice> offer_tokens() {
    Result<RouteChoice> as_part = offer_with(TokenUse::upload_part);
    if (!as_part || !core_.tokens.may_take_put_object(*as_part)) return as_part;
    Result<RouteChoice> whole = offer_with(TokenUse::put_object);
    confirmed_ = token_put_.is_confirmed();
    return whole;
  }

  Result<RouteChoice> offer_with(TokenUse use) {
    const bool contiguous = payload_.contiguous().has_value();
    if (auto by_http = core_.tokens.rule_out(use, destination_.target, payload_.size(), contiguous)) return *by_http;
    Result<RouteChoice> way = use == TokenUse::upload_part ? offer_as_part() : token_put_.offer();
    if (way) offers_.emplace_back(use, *way);
    return way;
  }

  Status put_object() {
    const Target& target = destination_.target;
    Call call{.request = {.method = "PUT",
                          .headers = destination_.headers,
                          .body = payload_.body(),
                          .asks_before_body = payload_.size() >= kAskBeforeBytes}};
    const Result<bool> confirmed =
        target.is_plain() ? put_to_link(core_.store, target, call, payload_, retry_) : put_to_bucket(call);
    if (!confirmed) return confirmed.error();
    confirmed_ = *confirmed;
    return {};
  }

  Result<bool> put_to_bucket(const Call& call) {
    const Result<std::string> digest = payload_.digest(algorithm_of(core_.store.settings().checksum));
    return digest ? put_with_checksum(core_.store, destination_.target, call, *digest, retry_) : digest.error();
  }

  /// Writes it by token, as an upload of one part. Route::http means that the key is as it was.
  Result<RouteChoice> offer_as_part() {
    const auto upload = Multipart::start(core_, destination_, {payload_.size(), payload_.size()}, retry_.stop());
    if (!upload) {
      const Error& refusal = upload.error();
      const bool put_may_work = refusal.code == Errc::unsupported || refusal.code == Errc::invalid_argument ||
                                refusal.code == Errc::permission_denied;
      if (!put_may_work || core_.store.settings().rdma == RdmaPolicy::require) return refusal;
      return RouteChoice{.reason = Reason::server_declined, .detail = refusal.message, .declined = Declined::ignored};
    }
    Result<RouteChoice> way = (*upload)->offer_whole(payload_, retry_);
    if (!way) return (*upload)->abort_after(way.error());
    if (way->route == Route::http) return way;
    confirmed_ = (*upload)->is_confirmed(0);
    const Status completed = (*upload)->complete(retry_.stop());
    return completed ? way : (*upload)->abort_after(completed.error());
  }

  Core& core_;
  const Destination& destination_;
  const Payload& payload_;
  http::Retry retry_;
  TokenPut token_put_;
  std::vector<std::pair<TokenUse, RouteChoice>> offers_;
  bool confirmed_ = false;  // The store has repeated our checksum.
};

}  // namespace

Result<bool> put_with_checksum(Store& store, const Target& target, Call call, std::string_view digest,
                               http::Retry& retry) {
  const protocol::Algorithm algorithm = algorithm_of(store.settings().checksum);
  const std::string checksum = protocol::to_base64(digest);
  call.request.headers.push_back({std::string(header_of(algorithm)), checksum});
  return retry.run([&] {
    const Result<Answer> answer = store.ask_once(target, call, retry.stop());
    return answer ? confirms_checksum(answer->head, algorithm, checksum) : answer.error();
  });
}

Result<Receipt> put_whole(Core& core, const Destination& destination, const Payload& payload,
                          const StopCondition& stop) {
  return ShortWrite(core, destination, payload, stop).run();
}

}  // namespace headrace::s3
