#include <fmt/format.h>

#include "base/text.hpp"
#include "serve/api/conditions.hpp"
#include "serve/api/lookup.hpp"
#include "serve/api/metadata.hpp"
#include "serve/api/operations.hpp"
#include "serve/api/payload.hpp"

namespace headrace::serve::api {
namespace {

namespace protocol = s3::protocol;
using protocol::Algorithm;

constexpr uint64_t kMinPartBytes = 5 * kMiB;

/// A part as the client lists it.
struct WantedPart {
  unsigned number = 0;
  std::string etag;
  std::optional<store::Digest> checksum;
  mode_t mode = DEFFILEMODE;  ///< Its source's, if it was copied.
};

std::vector<WantedPart> parse_parts(const XmlElement& request) {
  std::vector<WantedPart> parts;
  for (const XmlElement& element : request.children) {
    if (element.name != "Part") continue;
    const auto number = to_number<unsigned>(trim(element.text_of("PartNumber").value_or("")));
    const auto etag = element.text_of("ETag");
    if (!number || !etag) throw Fault(kMalformedXml, "Each part needs a PartNumber and an ETag");
    if (!parts.empty() && *number <= parts.back().number) {
      throw Fault(kInvalidPartOrder, "The parts must be listed in rising order, each once");
    }
    WantedPart& part = parts.emplace_back(WantedPart{*number, std::string(unquote(*etag))});
    for (const XmlElement& child : element.children) {
      constexpr std::string_view kPrefix = "Checksum";
      const std::string_view value = trim(child.text);
      if (!child.name.starts_with(kPrefix) || value.empty()) continue;
      if (part.checksum) throw Fault(kInvalidPart, fmt::format("Part {} is listed with two checksums", part.number));
      part.checksum = {algorithm_named(child.name.substr(kPrefix.size())), protocol::from_base64(value).value_or("")};
    }
  }
  if (parts.empty()) throw Fault(kMalformedXml, "The request lists no part");
  return parts;
}

std::string etag_of_parts(const std::vector<WantedPart>& parts) {
  protocol::Checksum md5(Algorithm::md5);
  for (const WantedPart& part : parts) md5.update(protocol::from_hex(part.etag).value_or(""));
  return fmt::format("{}-{}", protocol::to_hex(md5.finish()), parts.size());
}

store::Part open_part(const store::Upload& upload, const WantedPart& wanted) {
  auto part = upload.find_part(wanted.number);
  if (!part || part->record.etag != wanted.etag || (wanted.checksum && wanted.checksum != part->record.checksum)) {
    throw Fault(kInvalidPart, fmt::format("Part {} was not uploaded, or has another ETag or checksum", wanted.number));
  }
  return *std::move(part);
}

/// The object's record, from the parts' alone. Each wanted part gets its checksum and mode filled in.
store::Record plan_object(const store::Upload& upload, std::optional<store::Digest> checksum,
                          std::vector<WantedPart>& parts) {
  store::Record record{
      .etag = etag_of_parts(parts), .checksum = std::move(checksum), .headers = upload.record().headers};
  for (WantedPart& wanted : parts) {
    const store::Part part = open_part(upload, wanted);
    wanted.checksum = part.record.checksum;
    wanted.mode = part.record.source_mode.value_or(DEFFILEMODE);
    if (part.size() < kMinPartBytes && &wanted != &parts.back()) {
      throw Fault(kEntityTooSmall, fmt::format("Part {} has less than 5 MiB, and is not the last", wanted.number));
    }
    record.stamp.size += part.size();
    if (record.parts.empty() || record.parts.back().size != part.size()) record.parts.push_back({part.size(), 0});
    ++record.parts.back().count;
    if (!record.checksum) continue;
    store::Digest& whole = *record.checksum;
    if (!wanted.checksum || wanted.checksum->algorithm != whole.algorithm) {
      throw Fault(kInvalidRequest, fmt::format("Part {} has no {}", wanted.number, name_of(whole.algorithm)));
    }
    whole.bytes = whole.composite ? whole.bytes + wanted.checksum->bytes
                                  : combine(whole.algorithm, whole.bytes, wanted.checksum->bytes, part.size());
  }
  if (auto& whole = record.checksum; whole && whole->composite)
    whole->bytes = digest_of(whole->algorithm, whole->bytes);
  if (record.stamp.size > kMaxObjectBytes) throw Fault(kEntityTooLarge, "An object may have 5 TiB at most");
  return record;
}

/// For an upload that named no algorithm: the CRC that every part has, if there is one.
std::optional<store::Digest> crc_of_all_parts(const store::Upload& upload, const std::vector<WantedPart>& parts) {
  std::optional<store::Digest> common;
  for (const WantedPart& wanted : parts) {
    const auto own = open_part(upload, wanted).record.checksum;
    if (!own || !can_combine(own->algorithm) || (common && common->algorithm != own->algorithm)) return {};
    common = store::Digest{own->algorithm};
  }
  return common;
}

/// What kind of checksum the object gets: the upload's, or else the request's, or else the parts'.
std::optional<store::Digest> checksum_kind(const Call& call, const store::Upload& upload,
                                           const std::vector<WantedPart>& parts) {
  if (upload.record().checksum) return upload.record().checksum;
  Algorithm algorithm{};
  const auto promised = checksum_header(call.headers(), algorithm);
  if (!promised) return crc_of_all_parts(upload, parts);
  return store::Digest{algorithm, "", !can_combine(algorithm) || promised->value.find('-') != std::string::npos};
}

/// Checks the object against what the request's headers say of it.
void check_promises(const Call& call, const store::Record& record) {
  Algorithm algorithm{};
  if (const auto promised = checksum_header(call.headers(), algorithm)) {
    const std::string value = record.checksum && record.checksum->algorithm == algorithm ? checksum_value(record) : "";
    if (value.empty() || (promised->value != value && promised->value != value.substr(0, value.find('-')))) {
      throw Fault(kBadDigest, "The parts do not add up to the checksum that was given for the object");
    }
  }
  const auto type = call.header("x-amz-checksum-type");
  if (type && (!record.checksum || type != checksum_type(*record.checksum))) {
    throw Fault(kBadDigest, "The upload does not have that checksum type");
  }
  if (const auto size = call.header("x-amz-mp-object-size"); size && to_number(*size) != record.stamp.size) {
    throw Fault(kInvalidRequest, "The parts do not add up to x-amz-mp-object-size");
  }
}

/// Whether an object is what an earlier attempt at this very request has made.
bool was_made_by(const Call& call, const std::vector<WantedPart>& parts, const store::Record& record) {
  return record.upload_id == call.parameter("uploadId") && record.etag == etag_of_parts(parts);
}

store::Record assemble(Call& call, const store::Bucket& bucket, const OpenUpload& open, std::vector<WantedPart> parts) {
  store::Record record = plan_object(open.upload, checksum_kind(call, open.upload, parts), parts);
  check_promises(call, record);
  record.upload_id = *call.parameter("uploadId");
  // Large objects are copied in parts, and such a copy is no more open than any of its sources.
  mode_t mode = ACCESSPERMS;
  for (const WantedPart& wanted : parts) mode &= wanted.mode;

  store::NewObject object(bucket, call.target.key, expectation_of(call), mode);
  for (const WantedPart& wanted : parts) {
    // Checked again, since it may have been replaced, and 10,000 cannot be kept open.
    const store::Part part = open_part(open.upload, wanted);
    object.draft().append_from(part.file.get(), 0, part.size(), [&] { call.pulse(); });
  }
  return object.publish(bucket, std::move(record));
}

}  // namespace

void complete_multipart_upload(Call& call) {
  const auto parts = parse_parts(parse_xml(receive_document(call, false).text, "CompleteMultipartUpload"));
  const store::Bucket bucket = call.bucket();
  const auto open = find_upload(call, bucket);
  store::Record record;
  try {
    if (!open) throw no_such_upload();
    record = assemble(call, bucket, *open, parts);
  } catch (const Fault& fault) {
    // A client that has missed the answer asks again, and the object remembers which upload made it.
    const auto object =
        fault.code.status < 500 && !store::flaw_of_key(call.target.key) ? bucket.find(call.target.key) : std::nullopt;
    if (!object || !was_made_by(call, parts, object->record)) throw;
    record = object->record;
    check_promises(call, record);
  }
  if (open) open->upload.remove();

  XmlWriter xml("CompleteMultipartUploadResult");
  xml.add("Location", protocol::uri_encode_path(call.target.path)).add("Bucket", call.target.bucket);
  xml.add("Key", call.target.key).add("ETag", quoted_etag(record.etag));
  add_checksum(xml, record);
  if (record.checksum) xml.add("ChecksumType", checksum_type(*record.checksum));
  call.respond(xml);
}

}  // namespace headrace::serve::api
