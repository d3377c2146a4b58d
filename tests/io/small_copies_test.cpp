// How small pieces reach a GPU, by what else it is doing.

#include "io/small_copies.hpp"

#include <latch>
#include <thread>

#include "support/engine_fixture.hpp"
#include "support/sim_gpu.hpp"

namespace headrace::test {
namespace {

using namespace std::chrono_literals;

class SmallPieces : public EngineTest {
 protected:
  SimDriver& sim() { return static_cast<SimGpu&>(gpu()).sim(); }

  /// A hundred pieces in reverse order, with a large one in their midst.
  template <typename RangeType>
  std::vector<RangeType> ranges(const File& file, const Memory& memory) const {
    std::vector<RangeType> all;
    for (size_t at = 100 * kPieceBytes; at != 0;) {
      at -= kPieceBytes;
      all.push_back({file, at, memory.buffer(at, kPieceBytes)});
    }
    all.insert(all.begin() + 50, RangeType{file, 100 * kPieceBytes, memory.buffer(100 * kPieceBytes, kLargeBytes)});
    return all;
  }

  /// Reads them and writes them out again. Gives the detail of a small piece's receipt.
  std::string round_trip(const Memory& memory) {
    const auto read = engine().read(ranges<ReadRange>(file_with(data_), memory));
    EXPECT_TRUE(succeeds(total_of(read)));
    const File sink = file_with(Bytes(data_.size()));
    EXPECT_TRUE(succeeds(total_of(engine().write(ranges<WriteRange>(sink, memory)))));
    EXPECT_TRUE(same_bytes(contents_of(sink.name()), data_));
    return std::string(must(read.front()).detail(Reason::small_read));
  }
  Memory fresh_memory() { return poisoned(data_.size()); }

 private:
  static constexpr size_t kPieceBytes = 1000;
  static constexpr size_t kLargeBytes = 300 * kKiB;
  const Bytes data_ = random_bytes(100 * kPieceBytes + kLargeBytes, 6);
};
ON_EVERY_GPU(SmallPieces);

TEST_P(SmallPieces, DoNotWaitForAKernelThatFillsTheGpu) {
  const Memory first = fresh_memory();
  const Memory second = fresh_memory();
  round_trip(first);
  const auto kernel = gpu().fill_with_kernel(gpu().make_stream());
  std::this_thread::sleep_for(10ms);  // What the engine knows of the GPU may be that old.
  EXPECT_EQ(round_trip(second), io::describe(io::SmallCopies::batch));
}

using SimulatedSmallPieces = SmallPieces;
ON_ONE_TARGET(SimulatedSmallPieces, Target::simulated_gpu);

TEST_P(SimulatedSmallPieces, ShareOneKernelOnAnIdleGpu) {
  EXPECT_EQ(round_trip(fresh_memory()), "");
  EXPECT_EQ(sim().counts().scatters, 2U);
  EXPECT_EQ(sim().counts().copies, 2U) << "only the large piece, each way";
}

TEST_P(SimulatedSmallPieces, CrossInOneCopyBesideShortKernels) {
  sim().faults().kernel_delay = 80us;
  EXPECT_EQ(round_trip(fresh_memory()), io::describe(io::SmallCopies::scratch));
  EXPECT_EQ(sim().counts().scatters, 2U);
  EXPECT_EQ(sim().counts().copies, 4U);
}

TEST_P(SimulatedSmallPieces, OfTwelveTransfersAtOnceAllGetScratchMemory) {
  constexpr int kTransfers = 12;
  sim().faults().kernel_delay = 80us;
  round_trip(fresh_memory());
  std::latch all_under_way(kTransfers);
  std::vector<Memory> memories;
  while (memories.size() < kTransfers) memories.push_back(fresh_memory());
  std::vector<std::jthread> threads;
  for (const Memory& memory : memories) {
    std::atomic_flag has_started;
    threads.emplace_back([&, all = ranges<ReadRange>(file_with(Bytes(memory.size())), memory)] {
      bool is_first = true;
      const auto hold = [&](uint64_t /*bytes*/) {
        if (!std::exchange(is_first, false)) return;
        has_started.test_and_set();
        all_under_way.arrive_and_wait();
      };
      const auto read = engine().read(all, {.on_progress = hold});
      EXPECT_EQ(must(read.front()).detail(Reason::small_read), io::describe(io::SmallCopies::scratch));
    });
    // One by one, since a transfer that finds another asking for the GPU's delay takes the last answer.
    EXPECT_TRUE(eventually([&] { return has_started.test(); }));
  }
}

TEST_P(SimulatedSmallPieces, GoAsABatchBesideLongKernels) {
  sim().faults().kernel_delay = 20ms;
  EXPECT_EQ(round_trip(fresh_memory()), io::describe(io::SmallCopies::batch));
  EXPECT_EQ(sim().counts().scatters, 0U);
  EXPECT_EQ(sim().counts().batches, 2U);
}

TEST_P(SimulatedSmallPieces, ThatAreEvenlySpacedInOneAllocationTakeOneCopyBesideKernels) {
  sim().faults().kernel_delay = 20ms;
  const Bytes data = random_bytes(40 * kKiB, 7);
  const File file = file_with(data);
  const Memory memory = poisoned(80 * kKiB);
  Bytes expected(memory.size(), kPoison);
  std::vector<ReadRange> ranges;
  for (size_t row = 0; row < 40; ++row) {
    const size_t offset = row * 7 % 40 * kKiB;
    ranges.push_back({file, offset, memory.buffer(2 * row * kKiB, kKiB)});
    splice(expected, 2 * row * kKiB, slice(data, offset, kKiB));
  }
  EXPECT_EQ(must(total_of(engine().read(ranges))).detail(Reason::small_read), "2-D copy");
  EXPECT_EQ(sim().counts().copies, 1U);
  EXPECT_TRUE(same_bytes(contents_of(memory), expected));

  // However evenly they may be spaced, one copy cannot span allocations.
  std::vector<Memory> apart;
  ranges.clear();
  while (apart.size() < 40) apart.push_back(poisoned(kKiB));
  std::ranges::sort(apart, std::less(), &Memory::data);
  for (const Memory& each : apart) ranges.push_back({file, 0, each.buffer()});
  EXPECT_EQ(must(total_of(engine().read(ranges))).detail(Reason::small_read), io::describe(io::SmallCopies::batch));
}

TEST_P(SimulatedSmallPieces, GoAsABatchWithNoRoomForScratchMemory) {
  sim().faults().kernel_delay = 80us;
  sim().faults().free_bytes = 0;
  EXPECT_EQ(round_trip(fresh_memory()), io::describe(io::SmallCopies::batch));
}

TEST_P(SimulatedSmallPieces, GoAsABatchIfOurKernelsCannotLoad) {
  sim().faults().kernels_fail_to_load = true;
  EXPECT_EQ(round_trip(fresh_memory()), io::describe(io::SmallCopies::batch));
}

TEST_P(SimulatedSmallPieces, TakeTheKernelAgainOnceTheGpuIsIdle) {
  sim().faults().kernel_delay = 20ms;
  round_trip(fresh_memory());
  sim().faults().kernel_delay = 0ms;
  EXPECT_TRUE(eventually([&] { return round_trip(fresh_memory()).empty(); }));
}

}  // namespace
}  // namespace headrace::test
