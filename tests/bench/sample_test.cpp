#include "bench/work/sample.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <functional>
#include <utility>

#include "bench/gpu/gpu.hpp"
#include "bench/race/scratch.hpp"
#include "bench/work/plain_file.hpp"

namespace headrace::bench {
namespace {

constexpr uint64_t kFileBytes = 9 * kMiB;
constexpr Workload kReads{.piece_bytes = kMiB, .total_bytes = kFileBytes};
constexpr Workload kWrites{.piece_bytes = kMiB, .total_bytes = kFileBytes, .writes = true};

// Does with each piece whatever the test says.
class ScriptedChannel final : public Channel {
 public:
  explicit ScriptedChannel(std::function<void(const Piece&)> act) : act_(std::move(act)) {}

  void move(unsigned /*caller*/, std::span<const Piece> group) override {
    for (const Piece& piece : group) act_(piece);
  }
  std::string method() const override { return {}; }

 private:
  std::function<void(const Piece&)> act_;
};

class SampleTest : public testing::Test {
 protected:
  // What the sampler objects to, or nothing.
  std::string objection(const Workload& workload, const std::function<void(const Piece&)>& act) {
    const DataFile& file = scratch_.file_for(workload);
    file_.emplace(file.path, open_flags(workload));
    ScriptedChannel channel(act);
    try {
      Sampler(file, *arena_, workload.callers).take(workload, ++seed_, [&]() -> Channel& { return channel; });
      return {};
    } catch (const std::exception& failure) {
      return failure.what();
    }
  }

  std::string objection_to_honest(const Workload& workload) {
    return objection(workload, [&](const Piece& piece) { workload.writes ? write(piece) : read(piece); });
  }

  void read(const Piece& piece) const { file_->read_at(piece.file_offset, {&at(piece.buffer_offset), piece.bytes}); }
  void write(const Piece& piece) const { file_->write_at(piece.file_offset, {&at(piece.buffer_offset), piece.bytes}); }
  std::byte& at(size_t buffer_offset) const { return arena_->base()[buffer_offset]; }
  int descriptor() const { return file_->descriptor(); }

 private:
  Scratch scratch_{".", kFileBytes};
  std::unique_ptr<Arena> arena_ = make_arena(Device::cpu(), 2 * kFileBytes + kGuardBytes);
  std::optional<PlainFile> file_;
  uint32_t seed_ = Pattern{}.seed;
};

TEST_F(SampleTest, AcceptsHonestWork) {
  EXPECT_EQ(objection_to_honest(kReads), "");
  EXPECT_EQ(objection_to_honest(kWrites), "");
  EXPECT_EQ(objection_to_honest({.call = Call::batch,
                                 .cache = Cache::cold,
                                 .piece_bytes = 4 * kKiB,
                                 .total_bytes = kMiB,
                                 .group_pieces = 100,
                                 .callers = 3,
                                 .random = true}),
            "");
  EXPECT_EQ(objection_to_honest({.piece_bytes = 2 * kFileBytes, .total_bytes = 2 * kFileBytes}), "");
}

TEST_F(SampleTest, FindsOneFlippedBitWhereverItIs) {
  for (const size_t place : {size_t{0}, 4 * kMiB - 1, 5 * kMiB + 4099, kFileBytes - 1}) {
    const auto flip = [&](const Piece& piece) {
      read(piece);
      if (piece.buffer_offset == place / kMiB * kMiB) at(place) ^= std::byte{0x10};
    };
    EXPECT_EQ(objection(kReads, flip), "wrong data at byte " + std::to_string(place) + " of the buffer");
  }
}

TEST_F(SampleTest, FindsASkippedReadThoughTheLastSampleLeftTheRightBytes) {
  ASSERT_EQ(objection_to_honest(kReads), "");
  const auto skip = [&](const Piece& piece) {
    if (piece.buffer_offset != kMiB) read(piece);
  };
  EXPECT_EQ(objection(kReads, skip), "wrong data at byte 1048576 of the buffer, where nothing arrived");
}

TEST_F(SampleTest, FindsAPieceFromTheWrongOffset) {
  const auto misplace = [&](Piece piece) {
    if (piece.file_offset == kMiB) piece.file_offset += kPageBytes;
    read(piece);
  };
  EXPECT_EQ(objection(kReads, misplace), "wrong data at byte 1048576 of the buffer");
}

TEST_F(SampleTest, FindsAByteWrittenPastTheLastPiece) {
  const auto overrun = [&](const Piece& piece) {
    read(piece);
    at(kFileBytes) = std::byte{0};
  };
  EXPECT_EQ(objection(kReads, overrun), "wrong data: bytes after the last piece changed");
}

TEST_F(SampleTest, FindsASkippedWriteThoughTheLastSampleWroteThere) {
  ASSERT_EQ(objection_to_honest(kWrites), "");
  const auto skip = [&](const Piece& piece) {
    if (piece.file_offset != kMiB) write(piece);
  };
  EXPECT_TRUE(objection(kWrites, skip).starts_with("wrong data at byte 10485"));
}

TEST_F(SampleTest, FindsAWriteThatLengthensTheFile) {
  const auto pad = [&](const Piece& piece) {
    write(piece);
    ASSERT_EQ(ftruncate(descriptor(), kFileBytes + 1), 0);
  };
  EXPECT_EQ(objection(kWrites, pad), "wrong data: the file's length changed");
}

}  // namespace
}  // namespace headrace::bench
