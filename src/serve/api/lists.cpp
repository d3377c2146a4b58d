#include <algorithm>
#include <tuple>

#include "base/text.hpp"
#include "serve/api/metadata.hpp"
#include "serve/api/operations.hpp"
#include "serve/store/uploads.hpp"

namespace headrace::serve::api {
namespace {

constexpr size_t kMaxPageSize = 1000;
constexpr size_t kListingIdBytes = 8;

/// What the listings have in common: a query, and a result in which keys are URL-encoded if that was asked for.
class ListResult {
 public:
  ListResult(const Call& call, std::string_view root, std::string_view limit_parameter)
      : xml(root),
        query{.prefix = std::string(call.parameter("prefix").value_or("")),
              .delimiter = std::string(call.parameter("delimiter").value_or("")),
              .limit = call.count_parameter(limit_parameter, kMaxPageSize, kMaxPageSize)} {
    const std::string_view encoding = call.parameter("encoding-type").value_or("");
    encodes_ = encoding == "url";
    if (!encodes_ && !encoding.empty()) throw Fault(kInvalidArgument, "encoding-type can only be url");
    if (encodes_) xml.add("EncodingType", "url");
    if (!query.delimiter.empty()) add_key("Delimiter", query.delimiter);
  }

  void add_key(std::string_view element, std::string_view key) {
    xml.add(element, encodes_ ? s3::protocol::uri_encode_path(key) : key);
  }

  void add_common_prefixes(const std::vector<std::string>& prefixes) {
    for (const std::string& prefix : prefixes) {
      xml.open("CommonPrefixes");
      add_key("Prefix", prefix);
      xml.close();
    }
  }

  /// With `as_versions`, each key is the one version that a bucket without versioning has of it.
  void add_page(const Call& call, const store::Page& page, bool with_owners, bool as_versions = false) {
    xml.add("Name", call.target.bucket).add("MaxKeys", query.limit).add_flag("IsTruncated", page.truncated);
    for (const store::ListedKey& listed : page.keys) {
      xml.open(as_versions ? "Version" : "Contents");
      add_key("Key", listed.key);
      if (as_versions) xml.add("VersionId", "null").add_flag("IsLatest", true);
      xml.add("LastModified", s3::protocol::format_iso_date(listed.modified)).add("ETag", quoted_etag(listed.etag));
      xml.add("Size", listed.size).add("StorageClass", "STANDARD");
      if (with_owners) add_owner(xml);
      xml.close();
    }
    add_common_prefixes(page.common_prefixes);
  }

  XmlWriter xml;
  store::ListQuery query;

 private:
  bool encodes_ = false;
};

struct ListedUpload {
  std::string key;
  std::string id;
  s3::protocol::Time started;
};

std::vector<ListedUpload> uploads_after(const Call& call, const store::ListQuery& query, std::string_view after_id) {
  std::vector<ListedUpload> uploads;
  const auto workspace = store::Workspace::find(call.bucket().folder());
  if (!workspace) return uploads;
  for (const std::string& id : store::Upload::ids(*workspace)) {
    const auto upload = store::Upload::find(*workspace, id);
    if (!upload) continue;
    const std::string& key = upload->record().key;
    const bool is_later = key > query.after || (key == query.after && !after_id.empty() && id > after_id);
    if (is_later && key.starts_with(query.prefix)) uploads.push_back({key, id, upload->started()});
  }
  std::ranges::sort(uploads, {}, [](const ListedUpload& upload) { return std::tie(upload.key, upload.id); });
  return uploads;
}

}  // namespace

void list_objects(Call& call) {
  ListResult result(call, "ListBucketResult", "max-keys");
  result.query.after = call.parameter("marker").value_or("");
  const store::Page page = call.backend.store.list(call.bucket(), result.query);
  // In this version botocore does not decode the prefix, so it is encoded only where XML could not carry it.
  const auto is_control = [](unsigned char c) { return c < ' ' && c != '\n' && c != '\t' && c != '\r'; };
  if (std::ranges::any_of(result.query.prefix, is_control)) {
    result.add_key("Prefix", result.query.prefix);
  } else {
    result.xml.add("Prefix", result.query.prefix);
  }
  result.add_key("Marker", result.query.after);
  if (page.truncated) result.add_key("NextMarker", page.last);
  result.add_page(call, page, true);
  call.respond(result.xml);
}

void list_objects_v2(Call& call) {
  if (call.parameter("list-type") != "2") throw Fault(kInvalidArgument, "list-type can only be 2");
  ListResult result(call, "ListBucketResult", "max-keys");
  if (const auto start = call.parameter("start-after")) {
    result.query.after = *start;
    result.add_key("StartAfter", *start);
  }
  // A token is the last key in hex, a dot and the listing's ID, so any server can go on from it.
  result.query.listing_id = random_hex(kListingIdBytes);
  if (const auto token = call.parameter("continuation-token")) {
    std::string_view id = *token;
    const auto after = s3::protocol::from_hex(take_until(id, '.'));
    if (!after || (!id.empty() && s3::protocol::from_hex(id).value_or("").size() != kListingIdBytes)) {
      throw Fault(kInvalidArgument, "The continuation token is not one of this server's");
    }
    if (!id.empty()) result.query.listing_id = id;
    if (!after->empty()) result.query.after = *after;
    result.xml.add("ContinuationToken", *token);
  }
  const store::Page page = call.backend.store.list(call.bucket(), result.query);
  result.add_key("Prefix", result.query.prefix);
  result.xml.add("KeyCount", page.keys.size() + page.common_prefixes.size());
  if (page.truncated)
    result.xml.add("NextContinuationToken", s3::protocol::to_hex(page.last) + "." + result.query.listing_id);
  result.add_page(call, page, to_lower(call.parameter("fetch-owner").value_or("")) == "true");
  call.respond(result.xml);
}

void list_object_versions(Call& call) {
  ListResult result(call, "ListVersionsResult", "max-keys");
  result.query.after = call.parameter("key-marker").value_or("");
  const std::string_view version = call.parameter("version-id-marker").value_or("");
  if (!version.empty() && (version != "null" || result.query.after.empty())) {
    throw Fault(kInvalidArgument, "version-id-marker can only be null, and needs a key-marker");
  }
  const store::Page page = call.backend.store.list(call.bucket(), result.query);
  result.add_key("Prefix", result.query.prefix);
  result.add_key("KeyMarker", result.query.after);
  result.xml.add("VersionIdMarker", version);
  if (page.truncated) {
    result.add_key("NextKeyMarker", page.last);
    result.xml.add("NextVersionIdMarker", "null");
  }
  result.add_page(call, page, true, true);
  call.respond(result.xml);
}

void list_multipart_uploads(Call& call) {
  ListResult result(call, "ListMultipartUploadsResult", "max-uploads");
  XmlWriter& xml = result.xml;
  result.query.after = call.parameter("key-marker").value_or("");
  const std::string_view after_id = call.parameter("upload-id-marker").value_or("");
  xml.add("Bucket", call.target.bucket).add("MaxUploads", result.query.limit).add("UploadIdMarker", after_id);
  result.add_key("Prefix", result.query.prefix);
  result.add_key("KeyMarker", result.query.after);

  std::vector<std::string> common_prefixes;
  ListedUpload last{.key = result.query.after};
  size_t room = result.query.limit;
  bool truncated = false;
  for (const ListedUpload& upload : uploads_after(call, result.query, after_id)) {
    const auto common = result.query.common_prefix_of(upload.key);
    if (common && *common <= last.key) continue;
    truncated = room-- == 0;
    if (truncated) break;
    if (common) {
      last = {common_prefixes.emplace_back(*common)};
      continue;
    }
    last = upload;
    xml.open("Upload");
    result.add_key("Key", upload.key);
    xml.add("UploadId", upload.id).add("Initiated", s3::protocol::format_iso_date(upload.started));
    add_owner(xml);
    add_owner(xml, "Initiator");
    xml.add("StorageClass", "STANDARD").close();
  }
  result.add_common_prefixes(common_prefixes);
  result.add_key("NextKeyMarker", last.key);
  call.respond(xml.add("NextUploadIdMarker", last.id).add_flag("IsTruncated", truncated && result.query.limit > 0));
}

}  // namespace headrace::serve::api
