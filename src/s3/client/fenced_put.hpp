#pragma once

#include "s3/client/store.hpp"

namespace headrace::s3 {

/// Writes an object with a PUT that holds only while the key is as it is now. See Client::write_fenced().
Status put_fenced(Store& store, const Target& target, std::string_view bytes, const StopCondition& stop);

}  // namespace headrace::s3
