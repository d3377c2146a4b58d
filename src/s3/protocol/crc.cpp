#include "s3/protocol/crc.hpp"

#include <isa-l/crc.h>

#include <algorithm>
#include <array>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "base/crc_arithmetic.hpp"

namespace headrace::s3::protocol {
namespace {

using crc::kGzip;
using crc::Modulus;
using crc::shifted;

constexpr Modulus kCastagnoli = {0x82f63b78, 1ULL << 31};
constexpr Modulus kNvme = {0x9a6c9329ac4bc9b5, 1ULL << 63};

// ISA-L has CRC-64/NVME only from 2.31 on, which Debian 12 and Ubuntu 22.04 lack.

/// Entry [n][b] is what byte b leaves in the register after n more bytes.
constexpr auto kNvmeTables = [] {
  std::array<std::array<uint64_t, 256>, 8> tables{};
  for (uint64_t byte = 0; byte < 256; ++byte) {
    uint64_t state = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) state = kNvme.times_x(state);
      table[byte] = state;
    }
  }
  return tables;
}();

uint64_t nvme_by_table(uint64_t state, std::span<const std::byte> bytes) {
  for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
    uint64_t next = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; ++i)
      next ^= kNvmeTables[7 - i][((state >> 8 * i) ^ std::to_integer<uint64_t>(bytes[i])) & 255];
    state = next;
  }
  for (const std::byte byte : bytes)
    state = (state >> 8) ^ kNvmeTables[0][(state ^ std::to_integer<uint64_t>(byte)) & 255];
  return state;
}

#if defined(__x86_64__)
constexpr size_t kLanes = 8;
constexpr size_t kBlockBytes = kLanes * sizeof(__m128i);

/// Folds each block onto the next, which keeps the remainder, and leaves the last to the table. Needs one whole block.
[[gnu::target("pclmul")]] uint64_t nvme_by_folding(uint64_t state, std::span<const std::byte> bytes) {
  // A lane moves one block on, its first half 64 bits more. A reflected product is one bit short, hence the -1.
  constexpr auto kFirstHalf = static_cast<int64_t>(kNvme.x_to_the(8 * kBlockBytes + 64 - 1));
  constexpr auto kSecondHalf = static_cast<int64_t>(kNvme.x_to_the(8 * kBlockBytes - 1));
  const __m128i factors = _mm_set_epi64x(kSecondHalf, kFirstHalf);
  const auto load = [&](size_t lane) { return _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes.data()) + lane); };

  __m128i lanes[kLanes];
  for (size_t i = 0; i < kLanes; ++i) lanes[i] = load(i);
  lanes[0] ^= _mm_set_epi64x(0, static_cast<int64_t>(state));
  for (bytes = bytes.subspan(kBlockBytes); bytes.size() >= kBlockBytes; bytes = bytes.subspan(kBlockBytes)) {
#pragma GCC unroll 8
    for (size_t i = 0; i < kLanes; ++i) {
      lanes[i] =
          _mm_clmulepi64_si128(lanes[i], factors, 0x00) ^ _mm_clmulepi64_si128(lanes[i], factors, 0x11) ^ load(i);
    }
  }
  return nvme_by_table(nvme_by_table(0, {reinterpret_cast<const std::byte*>(lanes), kBlockBytes}), bytes);
}
#endif

uint64_t extend_nvme(uint64_t so_far, std::span<const std::byte> bytes) {
#if defined(__x86_64__)
  if (bytes.size() >= kBlockBytes && __builtin_cpu_supports("pclmul")) return ~nvme_by_folding(~so_far, bytes);
#endif
  return ~nvme_by_table(~so_far, bytes);
}

unsigned char* for_isal(std::span<const std::byte> bytes) {
  return reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
}

uint32_t extend_castagnoli(uint32_t so_far, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const size_t size = std::min<size_t>(bytes.size(), 1U << 30);  // Its length is an int.
    so_far = ~crc32_iscsi(for_isal(bytes), static_cast<int>(size), ~so_far);
    bytes = bytes.subspan(size);
  }
  return so_far;
}

}  // namespace

uint64_t extend_crc(Crc kind, uint64_t so_far, std::span<const std::byte> bytes) {
  if (kind == Crc::crc64nvme) return extend_nvme(so_far, bytes);
  if (kind == Crc::crc32c) return extend_castagnoli(static_cast<uint32_t>(so_far), bytes);
  return crc32_gzip_refl(static_cast<uint32_t>(so_far), for_isal(bytes), bytes.size());
}

CrcPolynomial polynomial_of(Crc kind) {
  if (kind == Crc::crc64nvme) return {kNvme.polynomial, 64};
  return {(kind == Crc::crc32 ? kGzip : kCastagnoli).polynomial, 32};
}

uint64_t combine_crcs(Crc kind, uint64_t first, uint64_t second, uint64_t second_size_bytes) {
  const auto shift = kind == Crc::crc64nvme ? shifted<kNvme>
                     : kind == Crc::crc32c  ? shifted<kCastagnoli>
                                            : shifted<kGzip>;
  return shift(first, second_size_bytes) ^ second;
}

}  // namespace headrace::s3::protocol
