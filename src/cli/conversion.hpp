#pragma once

#include "base/url.hpp"
#include "cli/target.hpp"
#include "headrace/safetensors.hpp"

namespace headrace::cli {

/// The two sizes of one safetensors file, or of several.
struct PackedSizes {
  uint64_t original_bytes = 0;
  uint64_t packed_bytes = 0;

  Json::Object to_json() const { return {{"original_bytes", original_bytes}, {"packed_bytes", packed_bytes}}; }
};

/// What `pack` or `unpack` does to a safetensors file, and on which device.
struct Conversion {
  enum class Kind { pack, unpack };
  using CreateFile = decltype(safetensors::PackOptions::create_file);

  Kind kind = Kind::pack;
  Target target;

  /// "packed" or "unpacked".
  std::string_view done_word() const { return kind == Kind::pack ? "packed" : "unpacked"; }

  /// A blocking call, which `stop` ends early. The counts that `on_progress` gets add up to the source's size.
  Result<PackedSizes> run(const Url& source, const Url& destination, std::stop_token stop,
                          std::function<void(uint64_t)> on_progress, CreateFile create_file = nullptr) const;
};

}  // namespace headrace::cli
