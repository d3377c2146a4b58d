#pragma once

#include "s3/client/multipart.hpp"

namespace headrace::s3 {

/// Sends a PutObject with its body's digest, of the algorithm in the settings. Gives whether the store repeated it.
Result<bool> put_with_checksum(Store& store, const Target& target, Call call, std::string_view digest,
                               http::Retry& retry);

/// Writes an object that one request can carry: by token as an upload of one part, by token in a PutObject
/// where the store takes it only there, or in the body of a PutObject.
Result<Receipt> put_whole(Core& core, const Destination& destination, const Payload& payload,
                          const StopCondition& stop);

}  // namespace headrace::s3
