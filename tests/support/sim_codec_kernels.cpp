#include <gtest/gtest.h>

#include <cstring>

#include "base/align.hpp"
#include "base/crc_arithmetic.hpp"
#include "codec/tile.hpp"
#include "support/sim_device.hpp"

namespace headrace::test {
namespace {

class SimCodec {
 public:
  SimCodec(SimDevice& device, const gpu::CodecLaunch& launch)
      : device_(device), launch_(launch), list_(at<gpu::TaskList>(launch.list_address)) {}

  void run(gpu::CodecKernel kernel) {
    ASSERT_TRUE(launch_.task_count >= 1 && launch_.task_count <= gpu::kMostTasks);
    uint64_t packed_address = launch_.packed_address;
    for (uint32_t task = 0; task < launch_.task_count; ++task) {
      if (kernel == gpu::CodecKernel::checksum) checksum(list_.crcs[task]);
      if (kernel == gpu::CodecKernel::decode) decode(list_.tiles[task], workspace().warps[task]);
      if (kernel == gpu::CodecKernel::encode) encode(task);
      if (kernel != gpu::CodecKernel::compact) continue;
      const std::span to = aligned(packed_address, workspace().packed_bytes[task]);
      std::memcpy(to.data(), workspace().warps[task].buffers[1], to.size());
      packed_address += to.size();
    }
  }

 private:
  template <typename T>
  T& at(uint64_t address) {
    return *reinterpret_cast<T*>(device_.resolve(address, sizeof(T)));
  }
  gpu::Workspace& workspace() { return at<gpu::Workspace>(launch_.workspace_address); }

  std::span<std::byte> aligned(uint64_t address, size_t size_bytes) {
    EXPECT_EQ(address % codec::kTileAlignment, 0U) << "a misaligned address";
    return {device_.resolve(address, size_bytes), size_bytes};
  }

  std::span<std::byte> original_of(const gpu::TileTask& task, gpu::WarpSpace& space) {
    return task.address != 0 ? aligned(task.address, task.size_bytes)
                             : std::as_writable_bytes(std::span(space.original, task.size_bytes));
  }

  void copy_pieces(const gpu::TileTask& task, std::span<std::byte> original, bool gathers) {
    ASSERT_LE(task.first_piece + task.piece_count, gpu::kMostTilePieces);
    for (const gpu::TilePiece& piece : std::span(list_.pieces).subspan(task.first_piece, task.piece_count)) {
      for (uint32_t row = 0; row < piece.rows; ++row) {
        const uint32_t offset = piece.tile_offset + row * piece.tile_stride_bytes;
        ASSERT_LE(offset + piece.row_bytes, original.size());
        std::byte* memory = device_.resolve(piece.address + row * piece.memory_stride_bytes, piece.row_bytes);
        std::memcpy(gathers ? &original[offset] : memory, gathers ? memory : &original[offset], piece.row_bytes);
      }
    }
  }

  void decode(gpu::TileTask& task, gpu::WarpSpace& space) {
    const std::span original = original_of(task, space);
    if (codec::decode_tile(task.element, aligned(task.packed_address, task.packed_bytes), task.crc, original)) {
      copy_pieces(task, original, false);
    } else {
      task.is_damaged = 1;
    }
  }

  void encode(uint32_t number) {
    gpu::TileTask& task = list_.tiles[number];
    gpu::WarpSpace& space = workspace().warps[number];
    const std::span original = original_of(task, space);
    copy_pieces(task, original, true);
    const codec::TileSummary tile =
        codec::encode_tile(task.element, original, reinterpret_cast<std::byte*>(space.buffers[1]));
    task.crc = tile.crc;
    task.packed_bytes = static_cast<uint16_t>(workspace().packed_bytes[number] = tile.packed_bytes);
  }

  void checksum(gpu::CrcTask& task) {
    const crc::Modulus modulus{launch_.crc.polynomial, uint64_t{1} << (launch_.crc.bits - 1)};
    if (table_.empty()) {
      for (uint64_t byte = 0; byte < 256; ++byte) table_.push_back(modulus.multiply(byte, modulus.x_to_the(8)));
    }
    const uint64_t ones = modulus.one | (modulus.one - 1);
    const uint64_t* table = table_.data();
    const auto* bytes = reinterpret_cast<const uint8_t*>(device_.resolve(task.address, task.size_bytes));
    uint64_t state = ones;
    for (uint64_t index = 0; index < task.size_bytes; ++index)
      state = state >> 8 ^ table[(state ^ bytes[index]) & 0xff];
    task.crc = state ^ ones;
  }

  SimDevice& device_;
  const gpu::CodecLaunch& launch_;
  gpu::TaskList& list_;
  std::vector<uint64_t> table_;
};

}  // namespace

void simulate_codec_kernel(SimDevice& device, gpu::CodecKernel kernel, const gpu::CodecLaunch& launch) {
  SimCodec(device, launch).run(kernel);
}

}  // namespace headrace::test
