// Transfers ordered on a CUDA stream.

#include <thread>

#include "support/engine_fixture.hpp"
#include "support/sim_gpu.hpp"

namespace headrace::test {
namespace {

class Stream : public EngineTest {
 protected:
  /// Counts the operations that succeed, and fails the test for the others.
  StreamCallback count_success() {
    return [this](const Result<Receipt>& outcome) {
      EXPECT_TRUE(succeeds(outcome));
      ++successes_;
    };
  }
  size_t successes() const { return successes_; }

  /// Many streams at once, each with a few operations, while another thread keeps locking the driver.
  void crowd() {
    machine().geometry = kTinyGeometry;
    constexpr size_t kStreams = 64;
    constexpr size_t kEach = 100001;
    const Bytes data = random_bytes(3 * kStreams * kEach, 1);
    const File file = file_with(data);
    const Memory memory = poisoned(data.size());
    std::vector<CudaStream> streams(kStreams);
    for (CudaStream& stream : streams) stream = gpu().make_stream();

    std::jthread rival([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::yield()) gpu().free_something();
    });
    for (size_t i = 0; i < 3 * kStreams; ++i) {
      const Buffer part = memory.buffer(i * kEach, kEach);
      ASSERT_TRUE(succeeds(engine().enqueue_read(streams[i % kStreams], file, i * kEach, part, count_success())));
    }
    for (CudaStream stream : streams) gpu().synchronize(stream);
    rival = {};

    EXPECT_EQ(successes(), 3 * kStreams);
    EXPECT_TRUE(same_bytes(contents_of(memory), data));
  }

 private:
  std::atomic<size_t> successes_ = 0;
};
ON_EVERY_GPU(Stream);

TEST_P(Stream, KeepsItsPlaceBetweenEarlierAndLaterWork) {
  const Bytes data = random_bytes(9 * kMiB + 3, 2);
  const File source = file_with(data);
  const File before = file_with({});
  const Memory memory = poisoned(data.size());
  const Memory after = poisoned(data.size());
  CudaStream stream = gpu().make_stream();
  // The first operation loads the kernels, which may wait for the GPU.
  ASSERT_TRUE(succeeds(engine().enqueue_read(stream, source, 0, memory.buffer(0, 1), count_success())));
  gpu().synchronize(stream);

  const auto gate = gpu().close_gate(stream);
  gpu().fill_async(memory.data(), std::byte{1}, memory.size(), stream);
  ASSERT_TRUE(succeeds(engine().enqueue_write(stream, before, 0, memory.buffer(), count_success())));
  ASSERT_TRUE(succeeds(engine().enqueue_read(stream, source, 0, memory.buffer(), count_success())));
  gpu().copy_async(after.data(), memory.data(), memory.size(), stream);
  gpu().fill_async(memory.data(), std::byte{2}, memory.size(), stream);
  EXPECT_EQ(successes(), 1U) << "the calls returned before the stream got there";
  gate->open();
  gpu().synchronize(stream);

  EXPECT_EQ(successes(), 3U);
  EXPECT_TRUE(same_bytes(contents_of(before.name()), Bytes(data.size(), std::byte{1})));
  EXPECT_TRUE(same_bytes(contents_of(after), data));
  EXPECT_TRUE(same_bytes(contents_of(memory), Bytes(data.size(), std::byte{2})));
}

TEST_P(Stream, EveryAlignmentInBothDirections) {
  const Bytes data = random_bytes(300 * kKiB, 8);
  const File file = file_with(data, {.direct = true});
  CudaStream stream = gpu().make_stream();
  // Pins the slots first: compute-sanitizer does not know memory that was pinned after a kernel's launch.
  const Memory large = poisoned(16 * kMiB);
  ASSERT_TRUE(succeeds(engine().enqueue_read(stream, file, large.buffer(), [] { return Extent(); }, count_success())));
  gpu().synchronize(stream);
  for (const size_t skew : {0, 1, 4, 8, 15}) {
    // The range ends where the allocation does, so that compute-sanitizer sees any step past it.
    const size_t size = 290 * kKiB + skew;
    const Memory memory = poisoned(3 + size);
    const File copy = file_with({}, {.access = Access::write, .direct = true});
    ASSERT_TRUE(succeeds(engine().enqueue_read(stream, file, 3 + skew, memory.buffer(3, size), count_success())));
    ASSERT_TRUE(succeeds(engine().enqueue_write(stream, copy, 0, memory.buffer(skew, SIZE_MAX), count_success())));
    gpu().synchronize(stream);
    Bytes expected(3, kPoison);
    splice(expected, 3, slice(data, 3 + skew, size));
    EXPECT_TRUE(same_bytes(contents_of(memory), expected));
    EXPECT_TRUE(same_bytes(contents_of(copy.name()), slice(expected, skew, expected.size() - skew)));
  }
}

TEST_P(Stream, TakesHostMemoryAndTheDefaultStream) {
  const Bytes data = random_bytes(kMiB + 1, 3);
  Bytes host(data.size() - 1);
  const File file = file_with(data, {.direct = true});
  ASSERT_TRUE(succeeds(engine().enqueue_read(nullptr, file, 1, {host.data(), host.size()}, count_success())));
  gpu().synchronize(nullptr);
  EXPECT_EQ(successes(), 1U);
  EXPECT_TRUE(same_bytes(host, slice(data, 1, host.size())));
}

TEST_P(Stream, AFailureIsReportedAndTheStreamGoesOn) {
  const File file = file_with(random_bytes(1000, 4));
  const Memory memory = poisoned(2000);
  CudaStream stream = gpu().make_stream();
  std::vector<Result<Receipt>> outcomes;
  const auto keep = [&](const Result<Receipt>& outcome) { outcomes.push_back(outcome); };
  const auto too_far = [] { return Extent{.buffer_offset = 1500, .size = 501}; };
  const auto throws = []() -> Extent { throw std::logic_error("no extent"); };

  ASSERT_TRUE(succeeds(engine().enqueue_read(stream, file, 0, memory.buffer(), keep)));
  ASSERT_TRUE(succeeds(engine().enqueue_read(stream, file, memory.buffer(), too_far, keep)));
  ASSERT_TRUE(succeeds(engine().enqueue_read(stream, file, memory.buffer(), throws, keep)));
  ASSERT_TRUE(succeeds(engine().enqueue_read(stream, file, 0, memory.buffer(0, 5), keep, {.deadline = Clock::now()})));
  EXPECT_TRUE(fails(engine().enqueue_read(stream, File(), 0, memory.buffer(), keep), Errc::invalid_argument));
  EXPECT_TRUE(fails(engine().enqueue_read(stream, file, 0, {memory.data(), kGiB}, keep), Errc::buffer_too_small));
  gpu().synchronize(stream);

  ASSERT_EQ(outcomes.size(), 4U);
  EXPECT_TRUE(fails(outcomes[0], Errc::end_of_file));
  EXPECT_TRUE(fails(outcomes[1], Errc::buffer_too_small));
  EXPECT_TRUE(fails(outcomes[2], Errc::invalid_argument, "threw"));
  EXPECT_TRUE(fails(outcomes[3], Errc::deadline_exceeded));
  EXPECT_TRUE(same_bytes(contents_of(memory), Bytes(2000, kPoison)));
}

TEST_P(Stream, ManyStreamsSurviveAThreadThatHoldsTheDriver) { crowd(); }

TEST_P(Stream, AGraphReplaysWithNewExtentsLargerThanTheRing) {
  machine().geometry = kTinyGeometry;
  const Bytes data = random_bytes(3 * kMiB, 5);
  const Memory memory = poisoned(data.size());
  CudaStream stream = gpu().make_stream();
  const auto extent = std::make_shared<Extent>();
  const File file = file_with(data);
  auto graph = gpu().capture(stream, [&] {
    gpu().fill_async(memory.data(), kPoison, memory.size(), stream);
    EXPECT_TRUE(
        succeeds(engine().enqueue_read(stream, file, memory.buffer(), [extent] { return *extent; }, count_success())));
  });
  EXPECT_EQ(successes(), 0U);

  for (const Extent& next : {Extent{1, 2, 3}, Extent{0, 0, data.size()}, Extent{}, Extent{4097, 11, 2 * kMiB}}) {
    *extent = next;
    graph->launch(stream);
    graph->launch(stream);
    gpu().synchronize(stream);
    Bytes expected(data.size(), kPoison);
    splice(expected, next.buffer_offset, slice(data, next.file_offset, next.size));
    EXPECT_TRUE(same_bytes(contents_of(memory), expected));
  }
  EXPECT_EQ(successes(), 8U);
  graph.reset();
  EXPECT_TRUE(eventually([&] { return extent.use_count() == 1; })) << "the operation goes with its graph";
}

TEST_P(Stream, AnEngineWaitsForWhatItHasQueued) {
  const Bytes data = random_bytes(kMiB, 6);
  const Memory memory = poisoned(data.size());
  CudaStream stream = gpu().make_stream();
  const File file = file_with(data);
  for (int i = 0; i < 20; ++i)
    ASSERT_TRUE(succeeds(engine().enqueue_read(stream, file, 0, memory.buffer(), count_success())));
  stop_engine();
  EXPECT_EQ(successes(), 20U);
  gpu().synchronize(stream);
  EXPECT_TRUE(same_bytes(contents_of(memory), data));
}

TEST_P(Stream, AStalledFileHoldsUpOnlyItsOwnStream) {
  machine().geometry = kTinyGeometry;
  IoFaults& faults = inject_io_faults();
  const Bytes data = random_bytes(128 * kKiB, 7);
  const File stalled = file_with(data);
  const Memory first = poisoned(data.size());
  const Memory second = poisoned(100);
  CudaStream held = gpu().make_stream();
  CudaStream free = gpu().make_stream();
  faults.stalled_descriptor = stalled.descriptor();
  ASSERT_TRUE(
      succeeds(engine().enqueue_read(held, stalled, 0, first.buffer(), count_success(), {.cache = CachePolicy::keep})));
  ASSERT_TRUE(eventually([&] { return faults.stalled > 0; }));

  EXPECT_TRUE(succeeds(engine().enqueue_read(free, file_with(data), 0, second.buffer(), count_success())));
  EXPECT_TRUE(eventually([&] { return successes() == 1; }));

  faults.stalled_descriptor = -1;
  gpu().synchronize(held);
  gpu().synchronize(free);
  EXPECT_TRUE(same_bytes(contents_of(first), data));
}

TEST_P(Stream, ABufferOfAnotherContextIsRefused) {
  const auto foreign = gpu().allocate_in_new_context(100);
  EXPECT_TRUE(
      fails(engine().enqueue_read(gpu().make_stream(), file_with(Bytes(100)), 0, {foreign->data(), 100}, nullptr),
            Errc::invalid_argument, "different CUDA contexts"));
}

using SimulatedStream = Stream;
ON_ONE_TARGET(SimulatedStream, Target::simulated_gpu);

TEST_P(SimulatedStream, ManyStreamsShareOneConnection) {
  use_gpu(std::make_unique<SimGpu>(SimOptions{.one_connection = true}));
  crowd();
}

TEST_P(SimulatedStream, AnOperationWhoseContextFailsLetsGoOfEverything) {
  SimDriver::Faults& faults = static_cast<SimGpu&>(gpu()).sim().faults();
  const Memory memory = poisoned(100);
  const auto captured = std::make_shared<int>();
  faults.context_fails_at_next_copy_kernel = true;
  const auto never = [captured](const Result<Receipt>&) { ADD_FAILURE() << "called back after the context failed"; };
  ASSERT_TRUE(succeeds(engine().enqueue_read(nullptr, file_with(Bytes(100)), 0, memory.buffer(), never)));
  EXPECT_TRUE(eventually([&] { return captured.use_count() == 2; }));
}

TEST_P(SimulatedStream, AFailedLaunchIsAnErrorAndNeverCallsBack) {
  SimDriver::Faults& faults = static_cast<SimGpu&>(gpu()).sim().faults();
  const File file = file_with(Bytes(100));
  const Memory memory = poisoned(100);
  faults.kernels_fail_to_load = true;
  EXPECT_TRUE(
      fails(engine().enqueue_read(nullptr, file, 0, memory.buffer(), count_success()), Errc::gpu_error, "kernel"));
  faults.kernels_fail_to_load = false;
  faults.copy_kernels_fail_to_launch = true;
  EXPECT_TRUE(
      fails(engine().enqueue_read(nullptr, file, 0, memory.buffer(), count_success()), Errc::gpu_error, "launch"));
  faults.copy_kernels_fail_to_launch = false;
  EXPECT_TRUE(succeeds(engine().enqueue_read(nullptr, file, 0, memory.buffer(), count_success())));
  stop_engine();
  EXPECT_EQ(successes(), 1U);
}

}  // namespace
}  // namespace headrace::test
