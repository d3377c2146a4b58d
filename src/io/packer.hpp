#pragma once

#include "headrace/packing.hpp"
#include "io/runtime.hpp"

namespace headrace::io {

/// As Engine::pack().
Result<std::vector<TileIndex>> pack(Runtime& runtime, const RangeList& list, std::span<const Section> sections,
                                    Buffer packed, const Options& options);

}  // namespace headrace::io
