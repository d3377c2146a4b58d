#pragma once

#include "serve/api/call.hpp"
#include "serve/store/changes.hpp"

// Between a request's or a response's headers and the store's records.

namespace headrace::serve::api {

/// Content-Type and its like, and x-amz-meta-*. Throws past S3's limit of 2 KiB for the latter.
Fields headers_to_store(const Fields& request_headers);
/// Whether an object can have this header.
bool is_stored_header(std::string_view name);

/// If-Match and If-None-Match of a write. It refers to the call.
store::Expectation expectation_of(const Call& call);

std::string quoted_etag(std::string_view etag);
/// Base64, with "-N" after a composite of N parts.
std::string checksum_value(const store::Record& record);
std::string_view checksum_type(const store::Digest& digest);
/// These add nothing if the record has no checksum.
void add_checksum(Fields& headers, const store::Record& record);
void add_checksum(XmlWriter& xml, const store::Record& record);

/// Of every bucket and object.
inline constexpr std::string_view kOwnerId = "headrace";
void add_owner(XmlWriter& xml, std::string_view element = "Owner");

}  // namespace headrace::serve::api
