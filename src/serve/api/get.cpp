#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "s3/protocol/rdma_headers.hpp"
#include "serve/api/conditions.hpp"
#include "serve/api/lookup.hpp"
#include "serve/api/metadata.hpp"
#include "serve/api/operations.hpp"
#include "serve/api/ranges.hpp"
#include "serve/api/rdma_pump.hpp"

namespace headrace::serve::api {
namespace {

constexpr std::string_view kOverridePrefix = "response-";
constexpr uint64_t kSendBytes = 256 * kKiB;  ///< Stays in the processor's cache between the read and the send.

/// An object that was not uploaded in parts is its own first part.
Extent extent_of_part(const store::Record& record, uint64_t number) {
  if (record.parts.empty() && number == 1) return {0, record.stamp.size};
  uint64_t offset = 0;
  for (const auto& [size, count] : record.parts) {
    if (number <= count) {
      const Extent extent{offset + (number - 1) * size, size};
      if (extent.offset > record.stamp.size || size > record.stamp.size - extent.offset) break;
      return extent;
    }
    offset += count * size;
    number -= count;
  }
  throw Fault(kInvalidPartNumber, "The object has no part of that number");
}

/// Nothing for the whole object.
std::optional<Extent> selection_of(const Call& call, const store::Object& object) {
  const auto range = call.header("range");
  if (call.parameter("partNumber")) {
    if (range) throw Fault(kInvalidRequest, "A request cannot have both a Range and a partNumber");
    return extent_of_part(object.record, require_part_number(call));
  }
  // A client that works out a range from a size of 0 sends "bytes=0--1", and means all of it.
  if (!range || range->empty() || (object.size() == 0 && range == "bytes=0--1")) return {};
  const auto validator = call.header("if-range");
  const bool still_valid = !validator || unquote(*validator) == object.record.etag ||
                           s3::protocol::parse_http_date(*validator) == object.modified();
  return still_valid ? std::optional(select_range(*range, object.size())) : std::nullopt;
}

void add_stored_headers(const Call& call, const store::Record& record, Fields& headers) {
  for (const auto& [name, value] : call.target.query) {
    if (!name.starts_with(kOverridePrefix)) continue;
    // Otherwise anybody's link could turn an object into a page of this origin.
    if (!call.signature) throw Fault(kInvalidRequest, "Only a signed request may set the response's headers");
    headers.push_back({name.substr(kOverridePrefix.size()), value});
  }
  for (const Field& stored : record.headers) {
    if (is_stored_header(stored.name) && !find_field(headers, stored.name)) headers.push_back(stored);
  }
  if (!find_field(headers, "content-type")) headers.push_back({"content-type", "binary/octet-stream"});
}

/// The last piece goes only once the file is known not to have changed, so a client gets one version, or else an error
/// or a body that breaks off.
void send_extent(Call& call, http::Head head, const store::Object& object, Extent extent) {
  const store::VersionGuard version(object);
  const auto buffer = std::make_unique_for_overwrite<char[]>(std::min(extent.size, kSendBytes));
  const auto read_piece = [&](uint64_t start) {
    const size_t count = std::min(extent.size - start, kSendBytes);
    read_exactly(object.file.get(), extent.offset + start, {buffer.get(), count});
    if (start + count == extent.size) version.check();
    return std::string_view(buffer.get(), count);
  };
  const std::string_view first = read_piece(0);
  call.begin(std::move(head), extent.size);
  call.exchange.write(first);
  uint64_t sent = first.size();
  if (const uint64_t left = extent.size - sent; left > kSendBytes) {
    sent += call.exchange.write_cached(object.file.get(), extent.offset + sent, left - kSendBytes);
  }
  for (; sent < extent.size; sent += kSendBytes) call.exchange.write(read_piece(sent));
  call.exchange.finish();
}

}  // namespace

void get_object(Call& call) {
  const store::Object object = require_object(call.bucket(), call.target.key);
  const store::Record& record = object.record;
  http::Head head{
      200, {{"ETag", quoted_etag(record.etag)}, {"Last-Modified", s3::protocol::format_http_date(object.modified())}}};
  const Verdict verdict = judge({call.header("if-match"), call.header("if-none-match"),
                                 call.header("if-modified-since"), call.header("if-unmodified-since")},
                                record.etag, object.modified());
  if (verdict == Verdict::failed) throw Fault(kPreconditionFailed, "The object is not as the request's conditions ask");
  if (verdict == Verdict::not_modified) return call.respond({304, std::move(head.headers)});

  const auto selection = selection_of(call, object);
  const Extent extent = selection.value_or(Extent{0, object.size()});
  head.headers.push_back({"Accept-Ranges", "bytes"});
  head.headers.push_back({"X-Content-Type-Options", "nosniff"});
  add_stored_headers(call, record, head.headers);
  if (selection && extent.size > 0) {
    head.status = 206;
    head.headers.push_back({"Content-Range", fmt::format("bytes {}-{}/{}", extent.offset,
                                                         extent.offset + extent.size - 1, object.size())});
  }
  if (call.parameter("partNumber") && !record.parts.empty()) {
    head.headers.push_back({"x-amz-mp-parts-count", std::to_string(record.part_count())});
  }
  // A client holds the body to the checksum, which is of the whole object.
  const bool is_whole = !selection || (call.parameter("partNumber") && extent.size == object.size());
  if (is_whole && to_lower(call.header("x-amz-checksum-mode").value_or("")) == "enabled") {
    add_checksum(head.headers, record);
  }

  if (call.exchange.request().method == "HEAD") {
    call.begin(std::move(head), extent.size);
    return call.exchange.finish();
  }
  const auto token = call.header(s3::protocol::kRdmaToken);
  if (token && push_to_window(call, *token, object, extent)) return call.respond(std::move(head));
  send_extent(call, std::move(head), object, extent);
}

}  // namespace headrace::serve::api
