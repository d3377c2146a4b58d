#include "serve/api/routes.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "serve/api/operations.hpp"

namespace headrace::serve::api {
namespace {

enum class Level { service, bucket, object };

struct Route {
  std::string_view method;
  Level level;
  std::string_view selector;  ///< The parameter that tells it from the routes after it.
  Operation operation;
  bool copies = false;
};

constexpr auto kRead = Rights::read;
constexpr auto kWrite = Rights::write;

constexpr auto kRoutes = std::to_array<Route>({
    {"GET", Level::object, "uploadId", {"ListParts", kRead, list_parts}},
    {"GET", Level::object, "tagging", {"GetObjectTagging", kRead, get_object_tagging}},
    {"GET", Level::object, "", {"GetObject", kRead, get_object}},
    {"HEAD", Level::object, "", {"HeadObject", kRead, get_object}},
    {"PUT", Level::object, "uploadId", {"UploadPart", kWrite, upload_part}},
    {"PUT", Level::object, "uploadId", {"UploadPartCopy", kWrite, upload_part_copy}, true},
    {"PUT", Level::object, "", {"PutObject", kWrite, put_object}},
    {"PUT", Level::object, "", {"CopyObject", kWrite, copy_object}, true},
    {"POST", Level::object, "uploads", {"CreateMultipartUpload", kWrite, create_multipart_upload}},
    {"POST", Level::object, "uploadId", {"CompleteMultipartUpload", kWrite, complete_multipart_upload}},
    {"DELETE", Level::object, "uploadId", {"AbortMultipartUpload", kWrite, abort_multipart_upload}},
    {"DELETE", Level::object, "", {"DeleteObject", kWrite, delete_object}},
    {"GET", Level::bucket, "location", {"GetBucketLocation", kRead, get_bucket_location}},
    {"GET", Level::bucket, "uploads", {"ListMultipartUploads", kRead, list_multipart_uploads}},
    {"GET", Level::bucket, "list-type", {"ListObjectsV2", kRead, list_objects_v2}},
    {"GET", Level::bucket, "", {"ListObjects", kRead, list_objects}},
    {"HEAD", Level::bucket, "", {"HeadBucket", kRead, head_bucket}},
    {"PUT", Level::bucket, "", {"CreateBucket", kWrite, create_bucket}},
    {"POST", Level::bucket, "delete", {"DeleteObjects", kWrite, delete_objects}},
    {"DELETE", Level::bucket, "", {"DeleteBucket", kWrite, delete_bucket}},
    {"GET", Level::service, "", {"ListBuckets", kRead, list_buckets}},
});

/// Whether a parameter only qualifies the operation, rather than asks for another.
bool qualifies(const Route& route, const Field& parameter) {
  const auto& [name, value] = parameter;
  if (name == route.selector || name == "x-id" || to_lower(name).starts_with("x-amz-")) return true;
  if (name == "versionId") return value == "null";
  if (route.operation.needs == kWrite) return name == "partNumber" && route.selector == "uploadId";
  // S3's subresources have no value, or come with an id. Anything else on a read is harmless, such as what a web page
  // adds to get past a cache.
  constexpr auto kMayBeEmpty = std::to_array<std::string_view>(
      {"prefix", "delimiter", "marker", "start-after", "continuation-token", "encoding-type", "key-marker",
       "upload-id-marker", "part-number-marker", "max-keys", "max-parts", "max-uploads", "fetch-owner"});
  return !value.empty() || name.starts_with("response-") || std::ranges::find(kMayBeEmpty, name) != kMayBeEmpty.end();
}

}  // namespace

const Operation& route(std::string_view method, const Target& target, bool has_copy_source) {
  const Level level = target.bucket.empty() ? Level::service : target.key.empty() ? Level::bucket : Level::object;
  const auto found = std::ranges::find_if(kRoutes, [&](const Route& candidate) {
    return candidate.method == method && candidate.level == level && candidate.copies == has_copy_source &&
           (candidate.selector.empty() || target.parameter(candidate.selector));
  });
  if (found == kRoutes.end()) throw Fault(kNotImplemented, "The server does not have that operation");
  for (const Field& parameter : target.query) {
    if (qualifies(*found, parameter)) continue;
    throw Fault(kNotImplemented, "The server does not have the operation ?" + s3::protocol::uri_encode(parameter.name));
  }
  return found->operation;
}

}  // namespace headrace::serve::api
