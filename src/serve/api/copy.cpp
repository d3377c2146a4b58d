#include "base/text.hpp"
#include "serve/api/conditions.hpp"
#include "serve/api/lookup.hpp"
#include "serve/api/metadata.hpp"
#include "serve/api/operations.hpp"
#include "serve/api/payload.hpp"
#include "serve/api/ranges.hpp"

namespace headrace::serve::api {
namespace {

constexpr size_t kHashedCopyBytes = 256 * kKiB;

struct CopySource {
  store::Object object;
  bool is_destination = false;
};

CopySource open_source(const Call& call) {
  if (call.exchange.request().content_length.value_or(0) > 0) {
    throw Fault(kInvalidRequest, "A request cannot have both a body and x-amz-copy-source");
  }
  std::string_view text = *call.header("x-amz-copy-source");
  if (text.starts_with('/')) text.remove_prefix(1);
  if (const size_t version = text.find("?versionId="); version != std::string_view::npos) {
    if (text.substr(version) != "?versionId=null") throw Fault(kNotImplemented, "Objects have no versions here");
    text = text.substr(0, version);
  }
  // Unlike in a path, + is a space here: s5cmd counts on it.
  const std::string path = s3::protocol::form_decode(text).value_or("");
  std::string_view key = path;
  if (key.starts_with('/')) key.remove_prefix(1);
  const std::string bucket(take_until(key, '/'));
  if (key.empty()) throw Fault(kInvalidArgument, "x-amz-copy-source must be BUCKET/KEY, URL-encoded");

  store::Object object = require_object(call.backend.store.bucket(bucket), key);
  const Conditions conditions{call.header("x-amz-copy-source-if-match"), call.header("x-amz-copy-source-if-none-match"),
                              call.header("x-amz-copy-source-if-modified-since"),
                              call.header("x-amz-copy-source-if-unmodified-since")};
  if (judge(conditions, object.record.etag, object.modified()) != Verdict::proceed) {
    throw Fault(kPreconditionFailed, "The source is not as the request's conditions ask");
  }
  return {std::move(object), bucket == call.target.bucket && key == call.target.key};
}

/// Copies through the server, and returns the ETag and checksum of what it read.
store::Record copy_and_hash(Call& call, const store::Object& source, Extent extent,
                            std::optional<s3::protocol::Algorithm> algorithm, store::Draft& draft) {
  const std::optional<store::Digest>& stored = source.record.checksum;
  std::optional<s3::protocol::Checksum> check;
  if (stored && !stored->composite && extent.size == source.size()) check.emplace(stored->algorithm);
  Fingerprint fingerprint(algorithm);
  const store::VersionGuard version(source);
  std::string piece;
  for (uint64_t done = 0; done < extent.size; done += piece.size()) {
    piece.resize(std::min<uint64_t>(kHashedCopyBytes, extent.size - done));
    read_exactly(source.file.get(), extent.offset + done, piece);
    fingerprint.update(piece);
    if (check) check->update(piece);
    draft.append(piece);
    call.pulse();
  }
  version.check();
  // Otherwise the copy's new checksum would vouch for the damage.
  if (check && check->finish() != stored->bytes) {
    throw Fault(kInternalError, "The source is damaged: its bytes do not have the checksum that was stored with them");
  }
  return fingerprint.finish();
}

/// Fills the draft, and returns its ETag and checksum. The bytes pass through the server only if those are not known.
store::Record copy_extent(Call& call, const store::Object& source, Extent extent,
                          std::optional<s3::protocol::Algorithm> algorithm, store::Draft& draft) {
  const store::Record& known = source.record;
  const bool has_md5 = extent.size == source.size() && known.etag.find('-') == std::string::npos;
  const bool has_checksum = !algorithm || (known.checksum && known.checksum->algorithm == algorithm);
  if (!has_md5 || !has_checksum) return copy_and_hash(call, source, extent, algorithm, draft);
  const store::VersionGuard version(source);
  draft.append_from(source.file.get(), 0, extent.size, [&] { call.pulse(); });
  version.check();
  return {.etag = known.etag, .checksum = known.checksum};
}

void respond_copied(Call& call, std::string_view root, const store::Record& record, const store::Draft& draft) {
  XmlWriter xml(root);
  xml.add("LastModified", s3::protocol::format_iso_date(store::time_of(stat_of(draft.file()).st_mtim)));
  add_checksum(xml, record);
  call.respond(xml.add("ETag", quoted_etag(record.etag)));
}

}  // namespace

void copy_object(Call& call) {
  const store::Bucket bucket = call.bucket();
  const std::string_view directive = call.header("x-amz-metadata-directive").value_or("COPY");
  if (directive != "COPY" && directive != "REPLACE") {
    throw Fault(kInvalidArgument, "x-amz-metadata-directive must be COPY or REPLACE");
  }
  const auto [source, is_destination] = open_source(call);
  auto algorithm = named_algorithm(call);
  if (is_destination && directive == "COPY" && !algorithm) {
    throw Fault(kInvalidRequest, "A copy of an object onto itself must replace its metadata or its checksum");
  }
  if (!algorithm && source.record.checksum) algorithm = source.record.checksum->algorithm;
  Fields headers = directive == "COPY" ? source.record.headers : headers_to_store(call.headers());

  store::NewObject copy(bucket, call.target.key, expectation_of(call), source.mode());
  store::Record record = copy_extent(call, source, {0, source.size()}, algorithm, copy.draft());
  record.headers = std::move(headers);
  respond_copied(call, "CopyObjectResult", copy.publish(bucket, std::move(record)), copy.draft());
}

void upload_part_copy(Call& call) {
  const OpenUpload open = require_upload(call, call.bucket());
  const unsigned number = require_part_number(call);
  const store::Object source = open_source(call).object;
  const auto range = call.header("x-amz-copy-source-range");
  const Extent extent = range ? select_copy_range(*range, source.size()) : Extent{0, source.size()};

  store::Draft draft(open.workspace, store::kPartMode);
  store::Record record = copy_extent(call, source, extent, open.algorithm(), draft);
  record.source_mode = source.mode();
  open.upload.put_part(number, draft, record);
  respond_copied(call, "CopyPartResult", record, draft);
}

}  // namespace headrace::serve::api
