#include "serve/api/metadata.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "serve/api/conditions.hpp"

namespace headrace::serve::api {
namespace {

constexpr std::string_view kUserPrefix = "x-amz-meta-";
constexpr size_t kMaxUserBytes = 2 * kKiB;
constexpr size_t kMaxStoredBytes = 8 * kKiB;

constexpr auto kStandardHeaders = std::to_array<std::string_view>(
    {"cache-control", "content-disposition", "content-encoding", "content-language", "content-type", "expires"});

/// aws-chunked is how the body came, and no property of the object.
std::string without_aws_chunked(std::string_view encodings) {
  if (encodings.find("aws-chunked") == std::string_view::npos) return std::string(encodings);
  std::string kept;
  while (!encodings.empty()) {
    const std::string_view encoding = trim(take_until(encodings, ','));
    if (encoding != "aws-chunked") kept.append(kept.empty() ? "" : ", ").append(encoding);
  }
  return kept;
}

}  // namespace

bool is_stored_header(std::string_view name) {
  if (!name.starts_with(kUserPrefix)) return std::ranges::find(kStandardHeaders, name) != kStandardHeaders.end();
  // A name from a query has not been through the HTTP parser.
  return name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~") == std::string_view::npos;
}

Fields headers_to_store(const Fields& request_headers) {
  Fields stored;
  size_t user_bytes = 0;
  size_t all_bytes = 0;
  for (const auto& [name, sent] : request_headers) {
    const bool is_users = name.starts_with(kUserPrefix);
    if (!is_stored_header(name)) {
      if (is_users) throw Fault(kInvalidArgument, "The name of some metadata cannot be that of a header");
      continue;
    }
    const std::string value = name == "content-encoding" ? without_aws_chunked(sent) : sent;
    if (value.empty() && !is_users) continue;
    all_bytes += name.size() + value.size();
    if (is_users) user_bytes += name.size() - kUserPrefix.size() + value.size();
    if (const auto same = std::ranges::find(stored, name, &Field::name); same != stored.end()) {
      same->value.append(",").append(value);
    } else {
      stored.push_back({name, value});
    }
  }
  if (user_bytes > kMaxUserBytes || all_bytes > kMaxStoredBytes) {
    throw Fault(kMetadataTooLarge,
                "An object may have 2 KiB of x-amz-meta- names and values, and 8 KiB of headers in all");
  }
  return stored;
}

store::Expectation expectation_of(const Call& call) {
  const auto match = call.header("if-match");
  const auto none_match = call.header("if-none-match");
  store::Expectation expectation{.absent = none_match == "*"};
  if (!match && (!none_match || expectation.absent)) return expectation;
  expectation.check = [match, none_match](const store::Object* current) {
    if (match && current == nullptr) throw Fault(kNoSuchKey, "The key does not exist, and If-Match asked that it does");
    if (current != nullptr && judge({match, none_match}, current->record.etag, {}) != Verdict::proceed) {
      throw Fault(kPreconditionFailed, "The key's ETag is not as If-Match or If-None-Match asked");
    }
  };
  return expectation;
}

std::string quoted_etag(std::string_view etag) { return std::string("\"").append(etag).append("\""); }

std::string checksum_value(const store::Record& record) {
  const std::string digest = s3::protocol::to_base64(record.checksum->bytes);
  return record.checksum->composite ? digest + "-" + std::to_string(record.part_count()) : digest;
}

std::string_view checksum_type(const store::Digest& digest) { return digest.composite ? "COMPOSITE" : "FULL_OBJECT"; }

void add_checksum(Fields& headers, const store::Record& record) {
  if (!record.checksum) return;
  headers.push_back({std::string(header_of(record.checksum->algorithm)), checksum_value(record)});
  headers.push_back({"x-amz-checksum-type", std::string(checksum_type(*record.checksum))});
}

void add_checksum(XmlWriter& xml, const store::Record& record) {
  if (record.checksum) xml.add(element_of(record.checksum->algorithm), checksum_value(record));
}

void add_owner(XmlWriter& xml, std::string_view element) {
  xml.open(element).add("ID", kOwnerId).add("DisplayName", kOwnerId).close();
}

}  // namespace headrace::serve::api
