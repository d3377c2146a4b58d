// What lists promise beyond their bytes: few requests, names opened as needed, and writes in order.

#include <filesystem>
#include <latch>
#include <thread>

#include "io/runtime.hpp"
#include "support/descriptor_limit.hpp"
#include "support/engine_fixture.hpp"
#include "support/sim_gpu.hpp"

namespace headrace::test {
namespace {

using namespace std::chrono_literals;

std::vector<uint64_t> multiples(size_t count, uint64_t step) {
  std::vector<uint64_t> numbers(count);
  for (size_t index = 0; index < count; ++index) numbers[index] = index * step;
  return numbers;
}

RangeList list_of(Source source, uint64_t offset, ConstBuffer buffer) {
  RangeList list;
  list.add(list.add_source(std::move(source)), offset, buffer);
  return list;
}

using ListContract = EngineTest;
ON_EVERY_TARGET(ListContract);

TEST_P(ListContract, PiecesThatLieTogetherInTheFileShareRequests) {
  std::atomic<size_t> requests = 0;
  inject_io_faults().intercept = [&](const os::IoRequest&) {
    ++requests;
    return 0;
  };
  constexpr size_t kPages = 40'000;  // More segments than one window takes.
  const Bytes data = random_bytes(kPages * 16, 1);
  const Memory memory = poisoned(data.size());
  const std::array halves = {Array{memory.data(), 8, {{kPages, 8}}},
                             Array{memory.buffer(kPages * 8, 1).data, 8, {{kPages, 8}}}};
  RangeList list;
  ASSERT_TRUE(succeeds(list.add_pages(list.add_source(file_with(data)), multiples(kPages, 16),
                                      must(PageLayout::of(halves, 0)), multiples(kPages, 1))));

  EXPECT_EQ(must(total_of(engine().read(list))).bytes(), data.size());

  Bytes expected(data.size());
  for (size_t piece = 0; piece < 2 * kPages; ++piece)
    splice(expected, (piece % 2 * kPages + piece / 2) * 8, slice(data, piece * 8, 8));
  EXPECT_TRUE(same_bytes(contents_of(memory), expected));
  EXPECT_LT(requests, 20);
}

TEST_P(ListContract, ABadReadTouchesNothing) {
  const File file = file_with(random_bytes(1000, 1));
  const Memory memory = poisoned(400);
  const PageLayout layout = must(PageLayout::of({{Array{memory.data(), 100, {{4, 100}}}}}, 0));
  const auto read = [&](std::vector<uint64_t> offsets, std::vector<uint64_t> ids, AtEnd at_end = AtEnd::fail) {
    RangeList list;
    EXPECT_TRUE(succeeds(list.add_pages(list.add_source(file), offsets, layout, ids)));
    return total_of(engine().read(list, {.at_end = at_end}));
  };
  EXPECT_TRUE(fails(read({0, 100, 200}, {1, 2, 1}), Errc::invalid_argument, "page 1 twice"));
  EXPECT_TRUE(fails(read({0, 901}, {0, 1}), Errc::end_of_file, "ends at byte 1000"));
  EXPECT_TRUE(same_bytes(contents_of(memory), Bytes(400, kPoison)));
  EXPECT_EQ(must(read({850, 950, 2000}, {0, 3, 1}, AtEnd::stop)).bytes(), 150);
}

TEST_P(ListContract, ACallHasMoreNamesThanTheProcessMayOpen) {
  constexpr size_t kFiles = 400;
  const Bytes data = random_bytes(kFiles * 10, 1);
  const Memory source = memory_with(data);
  const Memory target = poisoned(data.size());
  RangeList writes;
  RangeList reads;
  for (size_t index = 0; index < kFiles; ++index) {
    const std::string path = scratch().path(std::to_string(index));
    writes.add(writes.add_source(Source::named(path)), 0, source.buffer(index * 10, 10));
    reads.add(reads.add_source(Source::named(path)), 0, target.buffer(index * 10, 10));
  }
  reads.add(reads.add_source(Source::named(scratch().path("missing"))), 0, {});

  std::optional<DescriptorLimit> few(256);
  const Result<Receipt> written = total_of(engine().write(writes));
  const std::vector<Result<Receipt>> read = engine().read(reads);
  few.reset();

  EXPECT_TRUE(succeeds(written));
  EXPECT_TRUE(succeeds(total_of(std::span(read).first(kFiles))));
  EXPECT_TRUE(fails(read.back(), Errc::not_found, "missing"));
  EXPECT_TRUE(same_bytes(contents_of(target), data));
  EXPECT_EQ(engine().stats().devices.back().routes.front().reads, kFiles);
}

TEST_P(ListContract, AReplacementWithOneBadRangeLeavesTheOldFile) {
  const Bytes old = random_bytes(100, 1);
  const std::string path = scratch().put("file", old);
  const Memory memory = poisoned(200);
  std::atomic<int> seen = 0;
  inject_io_faults().intercept = [&](const os::IoRequest&) { return seen++ == 1 ? EIO : 0; };
  stop_engine();
  RangeList list = list_of(Source::replaced(path), 0, memory.buffer(0, 100));
  list.add({}, 100, memory.buffer(100, 100));
  for (const Result<Receipt>& outcome : engine().write(list)) EXPECT_TRUE(fails(outcome, Errc::io_error));
  EXPECT_TRUE(same_bytes(contents_of(path), old));
}

class WriteOrders : public EngineTest {
 protected:
  /// A write to `file` that hangs until release().
  Operation stall(const File& file, uint64_t offset) {
    faults_ = &inject_io_faults();
    faults_->stalled_descriptor = file.descriptor();
    Operation operation = engine().start_write(list_of(file, offset, {"aaaa", 4}));
    EXPECT_TRUE(eventually([&] { return faults_->stalled > 0; }));
    return operation;
  }
  void release() { faults_->stalled_descriptor = -1; }
  static std::string text_of(const std::string& path) {
    const Bytes bytes = contents_of(path);
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

 private:
  IoFaults* faults_ = nullptr;
};
ON_ONE_TARGET(WriteOrders, Target::host);

TEST_P(WriteOrders, WritesToTheSameBytesLandInOrderThroughAnyName) {
  const std::string path = scratch().put_text("file", "........");
  std::filesystem::create_symlink(path, scratch().path("link"));
  const Operation first = stall(must(File::open(path, {.access = Access::read_write})), 0);
  const Operation dropped = engine().start_write(list_of(Source::named(path), 0, {"xxxx", 4}));
  const Operation second = engine().start_write(list_of(Source::named(scratch().path("link")), 2, {"bb", 2}));
  EXPECT_TRUE(succeeds(total_of(engine().write(list_of(Source::named(path), 4, {"cccc", 4})))));

  EXPECT_TRUE(dropped.withdraw());
  EXPECT_FALSE(first.withdraw());
  EXPECT_TRUE(
      fails(engine().wait_for_writes(Source::named(path), {.deadline = Clock::now() + 10ms}), Errc::deadline_exceeded));
  EXPECT_FALSE(second.done());
  release();
  EXPECT_TRUE(succeeds(engine().wait_for_writes(Source::named(path))));
  EXPECT_EQ(text_of(path), "aabbcccc");
}

TEST_P(WriteOrders, OfManyReplacementsTheLastStaysAndWaitingOnesTakeNoThread) {
  const std::string path = scratch().put_text("file", "old");
  const Operation first = stall(must(File::open(path, {.access = Access::read_write})), 0);
  std::vector<std::string> texts(100);
  std::vector<Operation> later;
  std::latch ended(std::ssize(texts));
  for (std::string& text : texts) {
    text = std::to_string(later.size());
    later.push_back(engine().start_write(list_of(Source::replaced(path), 0, {text.data(), text.size()})));
    later.back().when_done([&] { ended.count_down(); });
  }
  EXPECT_TRUE(engine().start_write(list_of(Source::replaced(scratch().path("other")), 0, {"o", 1})).wait_for(1h));
  release();
  ended.wait();
  EXPECT_EQ(text_of(path), "99");
}

TEST_P(WriteOrders, ABackgroundPathMeansWhatItDidWhenItWasGiven) {
  const std::filesystem::path before = std::filesystem::current_path();
  const Operation first = stall(must(File::open(scratch().put_text("file", "old"), {.access = Access::read_write})), 0);
  std::filesystem::current_path(scratch().folder());
  const Operation second = engine().start_write(list_of(Source::replaced("file"), 0, {"new", 3}));
  std::filesystem::current_path(before);
  release();
  EXPECT_TRUE(succeeds(total_of(second.wait())));
  EXPECT_EQ(text_of(scratch().path("file")), "new");
}

using GpuLists = EngineTest;
ON_EVERY_GPU(GpuLists);

TEST_P(GpuLists, ATransferFollowsAnEventWithoutHoldingItsCaller) {
  const Bytes data = random_bytes(kMiB, 1);
  const Memory memory = poisoned(data.size());
  const auto session = must(gpu().driver()->open(must(gpu().driver()->locate(memory.data(), 1))->context));
  gpu::Event event = must(session->make_event());
  CudaStream stream = gpu().make_stream();
  ASSERT_TRUE(succeeds(engine().read(file_with(data), 0, memory.buffer())));  // Pinning may wait for the GPU.
  const auto gate = gpu().close_gate(stream);
  gpu().fill_async(memory.data(), kPoison, memory.size(), stream);
  ASSERT_TRUE(succeeds(session->record(event, stream)));

  const Operation read = engine().start_read(file_with(data), 0, memory.buffer(), {.after_events = {event}});
  EXPECT_FALSE(read.wait_for(20ms));
  gate->open();
  EXPECT_TRUE(succeeds(total_of(read.wait())));
  EXPECT_TRUE(same_bytes(contents_of(memory), data));
}

TEST_P(GpuLists, AnEngineThatGoesFinishesItsListsOnStreams) {
  const Memory memory = poisoned(1000);
  const File file = file_with({});
  CudaStream stream = gpu().make_stream();
  ASSERT_TRUE(succeeds(engine().enqueue_write(stream, file, 0, memory.buffer(0, 1), {})));  // Loads the kernels.
  gpu().synchronize(stream);
  const auto gate = gpu().close_gate(stream);
  ASSERT_TRUE(succeeds(engine().enqueue_write(stream, list_of(file, 0, memory.buffer()), {})));
  const std::atomic<bool>& closing = io::RuntimeHolder::of(engine()).runtime().closing();
  const std::jthread opener([&] {
    EXPECT_TRUE(eventually([&] { return closing.load(); }));
    gate->open();
  });
  stop_engine();
  EXPECT_TRUE(same_bytes(contents_of(file.name()), Bytes(1000, kPoison)));
}

TEST_P(GpuLists, AnArrayThatRunsPastItsAllocationIsRefusedWhole) {
  const Memory memory = poisoned(1000);
  RangeList list;
  ASSERT_TRUE(succeeds(
      list.add_array(list.add_source(file_with(random_bytes(100, 1))), 0, Array{memory.data(), 10, {{2, 64 * kMiB}}})));
  EXPECT_TRUE(fails(total_of(engine().read(list)), Errc::buffer_too_small));
  EXPECT_TRUE(same_bytes(contents_of(memory), Bytes(1000, kPoison)));
}

using SeveralGpus = EngineTest;
ON_ONE_TARGET(SeveralGpus, Target::simulated_gpu);

TEST_P(SeveralGpus, WorkSideBySideOnPagesThatSpanThem) {
  use_gpu(std::make_unique<SimGpu>(SimOptions{.gpus = 2}));
  // Each GPU's read waits for the other's to begin, which one after the other they never would.
  std::atomic<int> begun = 0;
  inject_io_faults().intercept = [&](const os::IoRequest&) {
    ++begun;
    return eventually([&] { return begun >= 2; }) ? 0 : EIO;
  };
  const Bytes data = random_bytes(2000, 1);
  const std::array memories = {must(engine().allocate(Device::cuda(0), 1000)),
                               must(engine().allocate(Device::cuda(1), 1000))};
  const std::array arrays = {Array{memories[0].data(), 1000, {{1, 0}}}, Array{memories[1].data(), 1000, {{1, 0}}}};
  RangeList list;
  ASSERT_TRUE(succeeds(list.add_pages(list.add_source(file_with(data)), multiples(1, 0),
                                      must(PageLayout::of(arrays, 0)), multiples(1, 0))));

  EXPECT_EQ(must(total_of(engine().read(list))).bytes(), 2000);
  EXPECT_TRUE(same_bytes(contents_of(memories[0]), slice(data, 0, 1000)));
  EXPECT_TRUE(same_bytes(contents_of(memories[1]), slice(data, 1000, 1000)));
}

}  // namespace
}  // namespace headrace::test
