#include "serve/api/lookup.hpp"
#include "serve/api/metadata.hpp"
#include "serve/api/operations.hpp"
#include "serve/api/payload.hpp"

namespace headrace::serve::api {
namespace {

constexpr size_t kMaxListedParts = 1000;

std::optional<store::Digest> checksum_to_make(const Call& call) {
  const auto algorithm = named_algorithm(call);
  const auto type = call.header("x-amz-checksum-type");
  if (!algorithm && type) throw Fault(kInvalidRequest, "x-amz-checksum-type needs x-amz-checksum-algorithm");
  if (!algorithm) return {};
  const bool can_be_composite = algorithm != s3::protocol::Algorithm::crc64nvme;
  if (!type) return store::Digest{*algorithm, "", can_be_composite};
  if (type == "COMPOSITE" && can_be_composite) return store::Digest{*algorithm, "", true};
  if (type == "FULL_OBJECT" && can_combine(*algorithm)) return store::Digest{*algorithm, "", false};
  throw Fault(kInvalidRequest, "The checksum type must be COMPOSITE, except for CRC64NVME, or FULL_OBJECT, for a CRC");
}

}  // namespace

void create_multipart_upload(Call& call) {
  const store::Bucket bucket = call.bucket();
  const store::Record record{
      .key = call.target.key, .checksum = checksum_to_make(call), .headers = headers_to_store(call.headers())};
  store::check_can_publish(bucket, call.target.key, {});
  const std::string id = store::Upload::create(store::Workspace::ensure(bucket.folder_to_write()), record);

  Fields headers;
  if (record.checksum) {
    headers = {{"x-amz-checksum-algorithm", std::string(name_of(record.checksum->algorithm))},
               {"x-amz-checksum-type", std::string(checksum_type(*record.checksum))}};
  }
  XmlWriter xml("InitiateMultipartUploadResult");
  call.respond(xml.add("Bucket", call.target.bucket).add("Key", call.target.key).add("UploadId", id),
               std::move(headers));
}

void upload_part(Call& call) {
  std::optional open = require_upload(call, call.bucket());
  const unsigned number = require_part_number(call);
  Payload payload(call, {.algorithm = open->algorithm()});
  store::Draft draft(open->workspace, store::kPartMode);
  open.reset();  // Its folders need not stay open while the client sends.
  const store::Record record = payload.receive_into(draft);
  require_upload(call, call.bucket()).upload.put_part(number, draft, record);

  http::Head head{200, {{"ETag", quoted_etag(record.etag)}}};
  add_checksum(head.headers, record);
  call.respond(std::move(head));
}

void list_parts(Call& call) {
  const OpenUpload open = require_upload(call, call.bucket());
  const size_t limit = call.count_parameter("max-parts", kMaxListedParts, kMaxListedParts);
  size_t last = call.count_parameter("part-number-marker", 0, store::kMaxParts);

  XmlWriter xml("ListPartsResult");
  xml.add("Bucket", call.target.bucket).add("Key", call.target.key).add("UploadId", *call.parameter("uploadId"));
  xml.add("PartNumberMarker", last).add("MaxParts", limit).add("StorageClass", "STANDARD");
  add_owner(xml);
  add_owner(xml, "Initiator");
  if (const auto& checksum = open.upload.record().checksum) {
    xml.add("ChecksumAlgorithm", name_of(checksum->algorithm)).add("ChecksumType", checksum_type(*checksum));
  }
  size_t room = limit;
  bool truncated = false;
  for (const unsigned number : open.upload.part_numbers()) {
    const auto part = number > last ? open.upload.find_part(number) : std::nullopt;
    if (!part) continue;
    truncated = room-- == 0;
    if (truncated) break;
    xml.open("Part").add("PartNumber", number).add("LastModified", s3::protocol::format_iso_date(part->modified));
    add_checksum(xml, part->record);
    xml.add("ETag", quoted_etag(part->record.etag)).add("Size", part->size()).close();
    last = number;
  }
  call.respond(xml.add("NextPartNumberMarker", last).add_flag("IsTruncated", truncated && limit > 0));
}

void abort_multipart_upload(Call& call) {
  require_upload(call, call.bucket()).upload.remove();
  call.respond({204});
}

}  // namespace headrace::serve::api
