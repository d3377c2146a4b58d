// Reads that are sent from the pinned page cache.

#include <unistd.h>

#include <mutex>
#include <thread>

#include "io/pin_estimate.hpp"
#include "os/file_facts.hpp"
#include "support/engine_fixture.hpp"
#include "support/packed.hpp"
#include "support/sim_gpu.hpp"

namespace headrace::test {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kWindowBytes = kMiB;

uint64_t pinned_bytes(const Result<Receipt>& outcome) {
  const Receipt receipt = must(outcome);
  const auto leg = std::ranges::find(receipt.legs(), Reason::page_cache_pinned, &Leg::reason);
  return leg != receipt.legs().end() ? leg->bytes : 0;
}

class PinnedCache : public EngineTest {
 protected:
  void SetUp() override {
    EngineTest::SetUp();
    if (IsSkipped()) return;
    settings().pin_cache = PinPolicy::on;
    machine().geometry = kTinyGeometry;
    machine().geometry.pin_window_bytes = kWindowBytes;
    file_ = file_with(data_);
    if (!must(os::examine(file_.descriptor())).write_locked) GTEST_SKIP() << "this file system's cache is not pinned";
  }

  SimDriver& sim() { return static_cast<SimGpu&>(gpu()).sim(); }
  const File& file() const { return file_; }
  const Bytes& data() const { return data_; }

  /// Reads the whole file and checks it. Gives how many bytes were pinned.
  uint64_t read_all(const Options& options = {}) {
    const Memory memory = poisoned(data_.size());
    const Result<Receipt> outcome = engine().read(file_, 0, memory.buffer(), options);
    EXPECT_EQ(must(outcome).bytes(), data_.size());
    EXPECT_TRUE(same_bytes(contents_of(memory), data_));
    return pinned_bytes(outcome);
  }

 private:
  const Bytes data_ = random_bytes(4 * kWindowBytes + kWindowBytes / 2 + 17, 1);
  File file_;
};
ON_EVERY_GPU(PinnedCache);

TEST_P(PinnedCache, TakesRangesAtAnyOffsetAndLeavesTheirNeighboursAlone) {
  const Memory memory = poisoned(data().size() + 100);
  Bytes expected(memory.size(), kPoison);
  std::vector<ReadRange> ranges;
  for (size_t at = 5; at + 300'001 < data().size(); at += 300'001 + 999) {
    ranges.push_back({file(), at, memory.buffer(at + 3, 300'001)});
    splice(expected, at + 3, slice(data(), at, 300'001));
  }
  EXPECT_EQ(pinned_bytes(total_of(engine().read(ranges))), ranges.size() * 300'001);
  EXPECT_TRUE(same_bytes(contents_of(memory), expected));
  EXPECT_EQ(engine().stats().devices.back().staging_bytes, 0U) << "nothing stays pinned";
}

TEST_P(PinnedCache, StagesWhatIsCold) {
  SKIP_WITHOUT_DIRECT_IO();
  EXPECT_EQ(read_all(), data().size());
  EXPECT_EQ(read_all({.cache = CachePolicy::bypass}), 0U);
  evict(file().name(), 2 * kWindowBytes);
  EXPECT_EQ(read_all(), 2 * kWindowBytes);
}

TEST_P(PinnedCache, TheGpuChecksumsRangesOfAnyLengthAndAlignment) {
  machine().geometry.longest_kernel_delay = 10s;
  const Memory memory = poisoned(data().size() + 100);
  std::vector<ReadRange> ranges;
  size_t at = 0;
  for (const size_t size_bytes : {1, 2, 3, 4, 5, 127, 128, 129, 131, 4095, 4096, 4097, 300'001, 3'000'003}) {
    ranges.push_back({file(), at, memory.buffer(at + 1, size_bytes)});
    at += size_bytes;
  }
  const std::vector<Result<Receipt>> outcomes = engine().read(ranges, {.checksum = true});
  for (size_t index = 0; const auto& [file, offset, buffer] : ranges) {
    EXPECT_GT(pinned_bytes(outcomes[index]), buffer.size / 2);
    EXPECT_EQ(outcomes[index++]->crc32(), crc32_of(slice(data(), offset, buffer.size))) << buffer.size;
  }
}

TEST_P(PinnedCache, SendsPackedTilesToTheDecoder) {
  machine().geometry.longest_kernel_delay = 10s;
  const Bytes original = like_weights(Element::bf16, 5 * kWindowBytes, 1);
  Packed packed = pack_on_host(original, Element::bf16);
  const Memory memory = poisoned(original.size());
  EXPECT_GT(pinned_bytes(engine().read(packed.view_of(file_with(packed.tiles), 0), 0, memory.buffer())),
            4 * kWindowBytes);
  EXPECT_TRUE(same_bytes(contents_of(memory), original));

  packed.tiles[kWindowBytes + 5] ^= std::byte{1};
  EXPECT_TRUE(
      fails(engine().read(packed.view_of(file_with(packed.tiles), 0), 0, memory.buffer()), Errc::io_error, "damaged"));
}

TEST_P(PinnedCache, ALaterCallSeesWhatReplacedThePages) {
  EXPECT_EQ(read_all(), data().size());
  const Bytes other = random_bytes(data().size(), 2);
  ASSERT_EQ(ftruncate(file().descriptor(), 0), 0);
  ASSERT_EQ(pwrite(file().descriptor(), other.data(), other.size(), 0), std::ssize(other));
  const Memory memory = poisoned(other.size());
  EXPECT_EQ(pinned_bytes(engine().read(file(), 0, memory.buffer())), other.size());
  EXPECT_TRUE(same_bytes(contents_of(memory), other));
}

TEST_P(PinnedCache, NeitherWaitsForTheProgramsKernelsNorEndsItsCapture) {
  const Memory memory = poisoned(data().size());
  gpu::Stream stream = gpu().make_stream();
  const auto read = [&] { EXPECT_EQ(pinned_bytes(engine().read(file(), 0, memory.buffer())), data().size()); };
  {
    const auto kernel = gpu().fill_with_kernel(stream);
    read();
  }
  gpu().synchronize(stream);
  gpu().capture(stream, [&] { std::jthread(read).join(); });
  EXPECT_TRUE(same_bytes(contents_of(memory), data()));
}

TEST_P(PinnedCache, AFileThatIsCutMeanwhileGivesAllThatIsLeft) {
  const Memory memory = poisoned(data().size());
  for (size_t cut = 4321; cut < data().size(); cut += 250'001) {
    ASSERT_EQ(pwrite(file().descriptor(), data().data(), data().size(), 0), std::ssize(data()));
    const std::jthread cutter([&] { EXPECT_EQ(ftruncate(file().descriptor(), static_cast<off_t>(cut)), 0); });
    EXPECT_GE(must(engine().read(file(), 0, memory.buffer(), {.at_end = AtEnd::stop})).bytes(), cut);
    EXPECT_TRUE(same_bytes(slice(contents_of(memory), 0, cut), slice(data(), 0, cut)));
  }
}

using SimulatedPinnedCache = PinnedCache;
ON_ONE_TARGET(SimulatedPinnedCache, Target::simulated_gpu);

TEST_P(SimulatedPinnedCache, ATruncationUnderAPinIsNoticed) {
  constexpr off_t kCut = kWindowBytes - 100;
  sim().faults().after_pinning_file_pages = [&] { EXPECT_EQ(ftruncate(file().descriptor(), kCut), 0); };
  const Memory memory = poisoned(data().size());
  EXPECT_TRUE(fails(engine().read(file(), 0, memory.buffer()), Errc::truncated));

  ASSERT_EQ(pwrite(file().descriptor(), data().data(), data().size(), 0), std::ssize(data()));
  EXPECT_EQ(must(engine().read(file(), 0, memory.buffer(), {.at_end = AtEnd::stop})).bytes(), kCut);
  EXPECT_TRUE(same_bytes(slice(contents_of(memory), 0, kCut), slice(data(), 0, kCut)));
}

TEST_P(SimulatedPinnedCache, AFileThatIsCutAndRegrownUnderAPinIsReadAgain) {
  const Bytes other = random_bytes(data().size(), 3);
  std::once_flag once;
  sim().faults().after_pinning_file_pages = [&] {
    std::call_once(once, [&] {
      EXPECT_EQ(ftruncate(file().descriptor(), 100), 0);
      EXPECT_EQ(pwrite(file().descriptor(), other.data(), other.size(), 0), std::ssize(other));
    });
  };
  const Memory memory = poisoned(other.size());
  EXPECT_TRUE(succeeds(engine().read(file(), 0, memory.buffer())));
  EXPECT_TRUE(same_bytes(contents_of(memory), other));
}

TEST_P(SimulatedPinnedCache, ItsWindowsShrinkToWhatTheSlotsHaveLeft) {
  settings().pinned_limit_bytes = 32 * kMiB;
  machine().geometry = {.slot_bytes = 16 * kMiB};
  const Bytes data = random_bytes(24 * kMiB, 4);
  const File file = file_with(data);
  const Memory memory = poisoned(data.size());
  ASSERT_TRUE(succeeds(engine().read(file, 0, memory.buffer(0, kMiB))));
  ASSERT_EQ(engine().stats().devices.back().staging_bytes, 16 * kMiB);
  EXPECT_GE(pinned_bytes(engine().read(file, 1, memory.buffer(1, data.size() - 1))), 23 * kMiB);
  EXPECT_TRUE(same_bytes(contents_of(memory), data));
}

TEST_P(SimulatedPinnedCache, AGpusContextsShareOnePinner) {
  const auto foreign = gpu().allocate_in_new_context(data().size());
  EXPECT_EQ(pinned_bytes(engine().read(file(), 0, {foreign->data(), data().size()})), data().size());
  EXPECT_EQ(read_all(), data().size());
  EXPECT_EQ(sim().counts().pinners, 1U);
}

TEST_P(SimulatedPinnedCache, HoldsTwoWindowsAtMost) {
  sim().faults().after_pinning_file_pages = [&] { EXPECT_LE(sim().device().pinned_bytes(), 2 * kWindowBytes); };
  EXPECT_EQ(read_all(), data().size());
  EXPECT_EQ(sim().device().pinned_bytes(), 0U);
}

TEST_P(SimulatedPinnedCache, ARefusedPinOrCopyIsStaged) {
  sim().faults().copies_before_failure = 1;
  EXPECT_EQ(read_all(), data().size() - kWindowBytes);
  sim().faults().file_pages_cannot_be_pinned = true;
  EXPECT_EQ(read_all(), 0U);
}

TEST_P(SimulatedPinnedCache, AStopEndsItBetweenWindows) {
  const std::stop_source stop;
  sim().faults().after_pinning_file_pages = [&] { std::stop_source(stop).request_stop(); };
  const Memory memory = poisoned(data().size());
  EXPECT_TRUE(fails(engine().read(file(), 0, memory.buffer(), {.stop = stop.get_token()}), Errc::cancelled));
  EXPECT_EQ(sim().counts().copies, 1U);
}

TEST_P(SimulatedPinnedCache, ByDefaultALittleReadingTakesNoGpuMemoryForIt) {
  settings().pin_cache = PinPolicy::automatic;
  settings().threads = 1;
  EXPECT_EQ(read_all(), 0U);
  EXPECT_EQ(sim().counts().pinners, 0U);
}

TEST(PinEstimate, FollowsTheCoresUntilItHasMeasuredAndThenForAMinute) {
  using Way = io::PinEstimate::Way;
  const Deadline start;
  EXPECT_TRUE(io::PinEstimate(2).favours_pinning(start));
  io::PinEstimate estimate(16);
  EXPECT_FALSE(estimate.favours_pinning(start));
  estimate.record(Way::staged, 10 * kGiB, start, start + 1s);
  EXPECT_FALSE(estimate.favours_pinning(start + 1s)) << "one slow transfer says little";
  for (int more = 0; more < 3; ++more) estimate.record(Way::staged, 10 * kGiB, start, start + 1s);
  EXPECT_TRUE(estimate.favours_pinning(start + 1s));
  for (int slow = 0; slow < 3; ++slow) estimate.record(Way::pinned, 5 * kGiB, start + 1s, start + 2s);
  EXPECT_FALSE(estimate.favours_pinning(start + 2s));
  for (int later = 0; later < 4; ++later) estimate.record(Way::staged, 10 * kGiB, start + 70s, start + 71s);
  EXPECT_TRUE(estimate.favours_pinning(start + 71s));
}

TEST(PinEstimate, SetsUpOnlyOnceThatHasPaid) {
  io::PinEstimate estimate(2);
  EXPECT_FALSE(estimate.repays_set_up(2 * kGiB, {}));
  EXPECT_TRUE(estimate.repays_set_up(kGiB, {}));
  EXPECT_TRUE(io::PinEstimate(2).repays_set_up(16 * kGiB, {}));
  EXPECT_FALSE(io::PinEstimate(16).repays_set_up(1000 * kGiB, {}));
}

}  // namespace
}  // namespace headrace::test
