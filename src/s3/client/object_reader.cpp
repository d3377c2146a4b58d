#include "s3/client/object_reader.hpp"

#include "s3/client/download.hpp"
#include "s3/client/token_rule.hpp"

namespace headrace::s3 {
namespace {

/// Offers an RDMA token if one applies. Unless the route returned is HTTP, the bytes have arrived already.
Result<RouteChoice> choose_route(Core& core, const Target& target, const StorageRequest& request, Download& download,
                                 http::Retry& retry) {
  return core.tokens.negotiate(TokenUse::get_object, target, request.shape().uncut_bytes, request.contiguous(), retry,
                               [&](const std::string& token) { return download.try_token(token); });
}

}  // namespace

ObjectReader::ObjectReader(std::shared_ptr<S3Backend> backend, Version version, bool verify_across_calls)
    : backend_(std::move(backend)),
      version_(std::move(version)),
      traits_(backend_->traits_of(version_.target, version_.size_bytes, Access::read)),
      verifier_(version_, verify_across_calls) {
  const Settings& settings = backend_->settings();
  traits_.metadata = version_.metadata;
  traits_.version = version_.etag;
  // A server with no ranges sends all of it for every request, so one request takes all that is wanted.
  traits_.join_below_bytes = UINT64_MAX;
  if (!version_.has_ranges) return;
  traits_.request_bytes = settings.part_bytes;
  traits_.join_below_bytes = settings.rdma == RdmaPolicy::require ? 0 : kLeastTokenBytes;
}

Result<Receipt> ObjectReader::perform(StorageRequest& request) {
  Core& core = backend_->core();
  const StorageRequest::Shape& shape = request.shape();
  http::Retry retry = core.store.new_retry(request.stop());
  Download download(core.store, version_, shape.offset, shape.size_bytes, retry);
  const Result<RouteChoice> choice = choose_route(core, version_.target, request, download, retry);
  if (!choice) return choice.error();

  std::optional<ExtentBuilder> crc = verifier_.start_crc(request);
  Status taken;
  if (choice->route == Route::http) {
    const http::Connection::Observer add_to_crc = [&](std::span<const std::byte> bytes) {
      if (crc) crc->append(bytes);
    };
    taken =
        request.fill([&](std::span<std::byte> into, uint64_t /*offset*/) { return download.read(into, add_to_crc); });
  } else if (crc) {
    taken = crc->compute_from(request);
  }
  if (!taken) return taken.error();
  if (crc) Verifier::keep_crc(request, *crc);
  core.tokens.confirm_fallback(TokenUse::get_object, *choice);
  return choice->receipt(shape.size_bytes, retry.retries());
}

Result<bool> ObjectReader::verify(std::span<StorageRequest* const> reads) {
  return verifier_.verify(backend_->core().store, reads);
}

}  // namespace headrace::s3
