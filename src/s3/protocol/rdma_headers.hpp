#pragma once

#include <string_view>

// The headers of S3 over RDMA. docs/s3.md tells how the client uses them.

namespace headrace::s3::protocol {

/// Of a request, and signed: the window of the client's memory that stands in for the body.
inline constexpr std::string_view kRdmaToken = "x-amz-rdma-token";
/// Of a response: 200, 204 or 206 if the payload went through the window. Absent, or kRdmaDeclined, if it did not.
inline constexpr std::string_view kRdmaReply = "x-amz-rdma-reply";
inline constexpr std::string_view kRdmaDeclined = "501";
/// Of a response, and our own: why the token was declined.
inline constexpr std::string_view kRdmaDeclinedCause = "x-headrace-rdma-declined";
/// Of a response: how many bytes were moved, from the start of the window on.
inline constexpr std::string_view kRdmaBytesTransferred = "x-amz-rdma-bytes-transferred";

}  // namespace headrace::s3::protocol
