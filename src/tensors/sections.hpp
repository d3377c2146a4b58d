#pragma once

// How a safetensors file is cut up for packing, as pure functions.

#include "headrace/safetensors.hpp"

namespace headrace::safetensors {

/// The sections of a whole file. A tensor of floats that fills a tile begins one of its own, so that reading it decodes
/// no other. A section costs some bytes of index and padding, so all else is joined with its neighbours: small tensors
/// of one kind of float that fill a tile together, and the rest, with the header, as opaque bytes.
std::vector<Section> sections_of(const Header& header, uint64_t file_bytes);

/// Consecutive bytes of the file, which are packed in one call.
struct Window {
  uint64_t offset = 0;
  uint64_t size_bytes = 0;
  std::vector<Section> sections;
};

/// Windows of up to `most_bytes`, which is at least a tile. A section is cut only between two of its tiles, so the
/// tiles are the same whatever the windows are.
std::vector<Window> windows_of(std::span<const Section> sections, uint64_t most_bytes);

}  // namespace headrace::safetensors
