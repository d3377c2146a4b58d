#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "headrace/backend.hpp"

namespace headrace::s3::protocol {

enum class Crc { crc32, crc32c, crc64nvme };

/// The CRC of what gave `so_far`, followed by these bytes. That of nothing is 0.
uint64_t extend_crc(Crc kind, uint64_t so_far, std::span<const std::byte> bytes);

CrcPolynomial polynomial_of(Crc kind);

/// The CRC of two pieces end to end, from theirs.
uint64_t combine_crcs(Crc kind, uint64_t first, uint64_t second, uint64_t second_size_bytes);

}  // namespace headrace::s3::protocol
