#pragma once

// What the reader and the writer of the format share.

#include "headrace/safetensors.hpp"

namespace headrace::safetensors {

/// A file starts with the length of its JSON, as a little-endian number of this many bytes.
inline constexpr uint64_t kLengthBytes = 8;
inline constexpr std::string_view kMetadataKey = "__metadata__";
/// A packed file starts with this instead. As a length it is over 10^17, so every other reader refuses the file.
inline constexpr std::string_view kPackedMagic = "\x89HRPACK\n";

/// The number in the first 8 bytes, whose lowest comes first.
uint64_t read_u64(std::string_view bytes);
std::string u64_bytes(uint64_t number);

/// The error for a file that breaks the format.
Error damaged(std::string cause);

/// A name from a file, fit for a message: in quotes, short, and with no control characters.
std::string shown(std::string_view name);

/// The bytes of an array whose first item this is. One so large that they overflow is left for the engine to refuse.
uint64_t bytes_in(ConstBuffer item, std::span<const Dimension> dimensions);

/// The bytes that a tensor takes. The error is a clause, such as "has too many elements".
Result<uint64_t> size_of(Dtype dtype, std::span<const uint64_t> shape);

/// What a file is if it starts like this, where that is a common mistake; otherwise nothing.
std::optional<Error> recognise_impostor(std::string_view start);

}  // namespace headrace::safetensors
