// The engine's side of the peer route: on a stand-in for NVIDIA's library, and by force on the real one.

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <set>

#include "base/align.hpp"
#include "cufile/cufile.h"
#include "peer/system_tree.hpp"
#include "support/engine_fixture.hpp"
#include "support/packed.hpp"
#include "support/sim_gpu.hpp"

namespace headrace::test {
namespace {

/// Moves real bytes between files and the simulated GPU, and objects to anything but whole pages.
struct SimVendor final : peer::Vendor {
  explicit SimVendor(SimDriver& sim) : driver(sim) {}

  bool may_stage() const override { return stages; }
  bool is_shared_with_program() const override { return has_fixed_values; }
  Result<void*> add_file(int descriptor) override {
    if (refuses_files) return Error{Errc::unsupported, "NVIDIA's library refused the file: cuFile error 5003"};
    ++open_files;
    return reinterpret_cast<void*>(static_cast<intptr_t>(descriptor));
  }
  void remove_file(void* /*file*/) override { --open_files; }
  bool add_buffer(void* base, size_t /*size_bytes*/) override { return buffers.insert(base).second; }
  void remove_buffer(void* base) override { EXPECT_EQ(buffers.erase(base), 1U); }

  void run(Direction direction, std::span<peer::VendorRequest> requests) override {
    ++calls;
    for (peer::VendorRequest& request : requests) move(direction, request);
  }
  bool enqueue(Direction direction, peer::VendorRequest& request, gpu::Stream stream) override {
    // Like the real one, it otherwise reads them only when the stream gets there. Until then the engine may write them.
    const auto fixed = has_fixed_values ? std::optional(request) : std::nullopt;
    driver.device().push(driver.queue_of(stream), [=, this, &request] {
      if (fixed) request = *fixed;
      move(direction, request);
      return true;
    });
    return true;
  }

  void move(Direction direction, peer::VendorRequest& r) const {
    r.result = answer.value_or(0);
    if (answer || r.size_bytes == 0) return;
    EXPECT_EQ((r.size_bytes | r.file_offset) % 4096, 0U);
    if (before_moving) before_moving();
    Bytes bytes(r.size_bytes + 4096);
    std::byte* aligned = bytes.data() + (align_up(address_of(bytes.data()), 4096) - address_of(bytes.data()));
    std::byte* on_gpu = driver.device().resolve(address_of(r.base) + r.buffer_offset, r.size_bytes);
    const auto descriptor = static_cast<int>(reinterpret_cast<intptr_t>(r.file));
    if (direction == Direction::write) std::copy_n(on_gpu, r.size_bytes, aligned);
    r.result = direction == Direction::read ? pread(descriptor, aligned, r.size_bytes, r.file_offset)
                                            : pwrite(descriptor, aligned, r.size_bytes, r.file_offset);
    if (direction == Direction::read) std::copy_n(aligned, r.size_bytes, on_gpu);
  }

  SimDriver& driver;
  bool stages = false;
  bool refuses_files = false;
  bool has_fixed_values = false;  // As after the program's own cuFileStreamRegister.
  std::optional<ssize_t> answer;  // For every request, in place of the work.
  std::function<void()> before_moving;
  std::atomic<int> open_files = 0;
  int calls = 0;
  std::set<void*> buffers;
};

uint64_t bytes_by(const Result<Receipt>& outcome, Queue queue) {
  uint64_t bytes = 0;
  const Receipt receipt = must(outcome);
  for (const Leg& leg : receipt.legs()) bytes += leg.queue == queue ? leg.bytes : 0;
  return bytes;
}

class PeerTransfer : public EngineTest {
 protected:
  static constexpr size_t kOffset = 1000;
  static constexpr size_t kSize = 2 * kMiB;
  static constexpr size_t kBody = kSize - 4096;

  void SetUp() override {
    EngineTest::SetUp();
    if (IsSkipped()) return;
    SKIP_WITHOUT_DIRECT_IO();
    if (GetParam() == Target::real_gpu) {
      const char* library = secure_getenv("HEADRACE_VENDOR_CUFILE");
      if (library == nullptr) GTEST_SKIP() << "HEADRACE_VENDOR_CUFILE does not name NVIDIA's library";
      settings().vendor_cufile = library;
      settings().peer = PeerPolicy::force;
      return;
    }
    struct stat status{};
    ASSERT_EQ(stat(scratch().folder().c_str(), &status), 0);
    tree_.load_nvidia_fs("nvme: (null)\n");
    tree_.mount(status.st_dev, "xfs", "rw", tree_.add_nvme("nvme0", "pcie"));
    machine().system_files = tree_.files();
    vendor_ = std::make_shared<SimVendor>(static_cast<SimGpu&>(gpu()).sim());
    machine().load_vendor = [this](const peer::VendorWish& wish) -> Result<std::shared_ptr<peer::Vendor>> {
      EXPECT_FALSE(wish.allow_staging);
      ++loads_;
      return vendor_;
    };
  }

  File direct_file() { return file_with(data_, {.access = Access::read_write, .direct = true}); }

  /// Reads an unaligned range, blocking or on a stream, and checks every byte of the buffer if that succeeds.
  Result<Receipt> read(const File& file, const Options& options = {}, CudaStream stream = nullptr) {
    const Memory memory = poisoned(kSize + 200);
    Result<Receipt> outcome = Receipt();
    if (stream == nullptr) {
      outcome = engine().read(file, kOffset, memory.buffer(100, kSize), options);
    } else {
      const auto keep = [&](const Result<Receipt>& result) { outcome = result; };
      const Status queued = engine().enqueue_read(stream, file, kOffset, memory.buffer(100, kSize), keep, options);
      if (!queued) return queued.error();
      gpu().synchronize(stream);
    }
    Bytes expected(memory.size(), kPoison);
    splice(expected, 100, slice(data_, kOffset, kSize));
    EXPECT_TRUE(!outcome || same_bytes(contents_of(memory), expected));
    return outcome;
  }

  /// Calls a function of NVIDIA's library, as a program that uses it beside the engine does.
  template <typename... Arguments>
  void call_library(const char* name, Arguments... arguments) {
    void* library = dlopen(settings().vendor_cufile.c_str(), RTLD_NOW);
    ASSERT_NE(library, nullptr);
    EXPECT_EQ(reinterpret_cast<CUfileError_t (*)(Arguments...)>(dlsym(library, name))(arguments...).err, 0) << name;
  }

  const Bytes& data() const { return data_; }
  SimVendor& vendor() { return *vendor_; }
  const SystemTree& tree() const { return tree_; }
  int loads() const { return loads_; }

 private:
  const Bytes data_ = random_bytes(3 * kMiB, 1);
  SystemTree tree_;
  std::shared_ptr<SimVendor> vendor_;
  int loads_ = 0;
};
ON_EVERY_GPU(PeerTransfer);

TEST_P(PeerTransfer, WholePagesGoToTheLibraryAndTheEdgesAreStaged) {
  const File file = direct_file();
  const Result<Receipt> outcome = read(file);
  EXPECT_EQ(bytes_by(outcome, Queue::vendor_library), kBody);
  EXPECT_EQ(outcome->bytes(), kSize);
  EXPECT_NE(access("cufile.log", F_OK), 0);
  EXPECT_EQ(outcome->route(), engine().peer_status(file) ? Route::peer : Route::direct);

  Bytes expected = data();
  const Bytes source = random_bytes(kSize, 2);
  splice(expected, 2 * kMiB + kOffset, source);
  EXPECT_EQ(bytes_by(engine().write(file, 2 * kMiB + kOffset, memory_with(source).buffer()), Queue::vendor_library),
            kBody);
  EXPECT_TRUE(same_bytes(contents_of(file.name()), expected));
}

TEST_P(PeerTransfer, BatchesToo) {
  const File file = direct_file();
  const Memory memory = poisoned(data().size());
  engine().declare_buffer(memory.buffer());
  std::vector<ReadRange> ranges;
  for (size_t at = 0; at < data().size(); at += 16384) ranges.push_back({file, at, memory.buffer(at, 16384)});
  for (const auto& outcome : engine().read(ranges)) EXPECT_EQ(bytes_by(outcome, Queue::vendor_library), 16384U);
  EXPECT_TRUE(same_bytes(contents_of(memory), data()));
  if (GetParam() == Target::simulated_gpu) {
    EXPECT_EQ(vendor().calls, 2);
    EXPECT_EQ(vendor().buffers, std::set{memory.data()});
  }
  engine().forget_buffer(memory.data());
}

TEST_P(PeerTransfer, StreamsToo) {
  const File file = direct_file();
  const Memory memory = poisoned(data().size());
  engine().declare_buffer(memory.buffer());
  CudaStream stream = gpu().make_stream();
  std::vector<Result<Receipt>> outcomes;
  const auto keep = [&](const Result<Receipt>& outcome) { outcomes.push_back(outcome); };
  const auto extent = [] { return Extent{kOffset, kOffset, kSize}; };
  ASSERT_TRUE(succeeds(engine().enqueue_read(stream, file, memory.buffer(), extent, keep)));
  gpu().fill_async(memory.buffer(kMiB, 1).data, std::byte{7}, 100, stream);
  const File copy = file_with({}, {.access = Access::write, .direct = true});
  ASSERT_TRUE(succeeds(engine().enqueue_write(stream, copy, 0, memory.buffer(0, kSize + 1), keep)));
  gpu().synchronize(stream);

  ASSERT_EQ(outcomes.size(), 2U);
  EXPECT_EQ(bytes_by(outcomes[0], Queue::vendor_library), kBody);
  EXPECT_EQ(bytes_by(outcomes[1], Queue::vendor_library), kSize);
  Bytes expected = slice(data(), 0, kSize + 1);
  splice(expected, 0, Bytes(kOffset, kPoison));
  splice(expected, kMiB, Bytes(100, std::byte{7}));
  EXPECT_TRUE(same_bytes(contents_of(copy.name()), expected));
  engine().forget_buffer(memory.data());
}

TEST_P(PeerTransfer, AStreamWhoseValuesTheProgramHasFixedInTheLibraryWritesOnlyItsRange) {
  const File file = direct_file();
  CudaStream stream = gpu().make_stream();
  ASSERT_EQ(bytes_by(read(file, {}, gpu().make_stream()), Queue::vendor_library), kBody);
  if (GetParam() == Target::real_gpu) {
    call_library("cuFileDriverOpen");
    call_library("cuFileStreamRegister", stream, 15U);
  } else {
    vendor().has_fixed_values = true;
  }

  const Memory memory = poisoned(8192);
  const auto gate = gpu().close_gate(stream);
  EXPECT_TRUE(succeeds(engine().enqueue_write(stream, file, kMiB, memory.buffer(), nullptr)));
  gate->open();
  gpu().synchronize(stream);
  Bytes expected = data();
  splice(expected, kMiB, Bytes(8192, kPoison));
  EXPECT_TRUE(same_bytes(contents_of(file.name()), expected));

  if (GetParam() == Target::real_gpu) {
    call_library("cuFileStreamDeregister", stream);
    call_library("cuFileDriverClose_v2");
  }
}

TEST_P(PeerTransfer, AGraphIsStaged) {
  const Memory memory = poisoned(kSize);
  CudaStream stream = gpu().make_stream();
  Result<Receipt> outcome = Receipt();
  const File file = direct_file();
  const auto graph = gpu().capture(stream, [&] {
    EXPECT_TRUE(succeeds(
        engine().enqueue_read(stream, file, 0, memory.buffer(), [&](const auto& result) { outcome = result; })));
  });
  graph->launch(stream);
  gpu().synchronize(stream);
  EXPECT_EQ(bytes_by(outcome, Queue::vendor_library), 0U);
  EXPECT_TRUE(same_bytes(contents_of(memory), slice(data(), 0, kSize)));
}

using PeerChoice = PeerTransfer;
ON_ONE_TARGET(PeerChoice, Target::simulated_gpu);

TEST_P(PeerChoice, TheLibraryIsLoadedOnlyForDirectIoThatItCanServe) {
  const File buffered = file_with(data());
  EXPECT_EQ(must(read(buffered)).reason(), Reason::in_page_cache);
  EXPECT_EQ(must(read(direct_file(), {.peer = PeerPolicy::off})).reason(), Reason::opened_direct);
  EXPECT_EQ(loads(), 0);

  evict(buffered.name());
  EXPECT_EQ(must(read(buffered)).route(), Route::peer);
  EXPECT_EQ(must(read(direct_file())).reason(), Reason::peer_serves_file);
  EXPECT_EQ(loads(), 1);
  EXPECT_EQ(vendor().open_files, 1) << "a file that is closed is taken back from the library";
  EXPECT_EQ(engine().stats().devices.back().routes.back().bytes_read, 2 * kBody);
}

TEST_P(PeerChoice, AFileThatIsNotServedIsStagedUnlessThatIsForbidden) {
  tree().load_nvidia_fs("");
  const File file = direct_file();
  EXPECT_EQ(must(read(file)).reason(), Reason::opened_direct);
  EXPECT_TRUE(fails(engine().peer_status(file), Errc::unsupported, "nvme driver has not registered"));
  const Options strict{.peer = PeerPolicy::require};
  EXPECT_TRUE(fails(read(file, strict), Errc::unsupported, "required"));
  EXPECT_TRUE(fails(read(file, strict, gpu().make_stream()), Errc::unsupported, "required"));
  EXPECT_TRUE(fails(engine().read(file_with(data()), 0, poisoned(4096).buffer(), strict), Errc::unsupported));
  EXPECT_EQ(loads(), 0);
}

TEST_P(PeerChoice, TheGpuChecksumsWhatWentByDma) {
  const File file = direct_file();
  const Memory memory = poisoned(kSize);
  const Result<Receipt> read =
      engine().read(file, kOffset, memory.buffer(), {.peer = PeerPolicy::require, .checksum = true});
  EXPECT_EQ(bytes_by(read, Queue::vendor_library), kBody);
  EXPECT_EQ(read->crc32(), crc32_of(slice(contents_of(file.name()), kOffset, kSize)));

  const File target = file_with(data(), {.access = Access::read_write, .direct = true});
  const Result<Receipt> written = engine().write(target, kOffset, memory.buffer(), {.checksum = true});
  EXPECT_EQ(bytes_by(written, Queue::vendor_library), kBody);
  EXPECT_EQ(written->crc32(), read->crc32());
}

TEST_P(PeerChoice, PackedTilesGoByDmaIntoScratchMemory) {
  const Bytes original = like_weights(Element::bf16, 40 * kTileBytes, 1);
  const Packed packed = pack_on_host(original, Element::bf16);
  const File stored = file_with(packed.tiles, {.direct = true});
  const Memory memory = poisoned(original.size());
  const Receipt receipt = must(engine().read(packed.view_of(stored, 0), 0, memory.buffer()));
  EXPECT_TRUE(same_bytes(contents_of(memory), original));
  EXPECT_EQ(receipt.route(), Route::peer);
  EXPECT_EQ(receipt.detail(receipt.reason()), "unpacked on the GPU");
}

TEST_P(PeerChoice, AChecksumThatTheGpuCannotComputeIsStagedUnlessThatIsForbidden) {
  static_cast<SimGpu&>(gpu()).sim().faults().kernel_delay = std::chrono::milliseconds(20);
  const File file = direct_file();
  const Memory memory = poisoned(kSize);
  CudaStream stream = gpu().make_stream();
  std::vector<Result<Receipt>> outcomes{engine().read(file, kOffset, memory.buffer(), {.checksum = true})};
  const auto keep = [&](const Result<Receipt>& outcome) { outcomes.push_back(outcome); };
  ASSERT_TRUE(succeeds(engine().enqueue_read(stream, file, kOffset, memory.buffer(), keep, {.checksum = true})));
  gpu().synchronize(stream);

  ASSERT_EQ(outcomes.size(), 2U);
  for (const Result<Receipt>& outcome : outcomes) {
    EXPECT_EQ(bytes_by(outcome, Queue::vendor_library), 0U);
    EXPECT_EQ(outcome->crc32(), crc32_of(slice(contents_of(file.name()), kOffset, kSize)));
  }
  const Options both{.peer = PeerPolicy::require, .checksum = true};
  EXPECT_TRUE(fails(engine().read(file, kOffset, memory.buffer(), both), Errc::unsupported, "a checksum needs"));
  EXPECT_TRUE(fails(engine().enqueue_read(stream, file, kOffset, memory.buffer(), keep, both), Errc::unsupported,
                    "a checksum needs"));
}

TEST_P(PeerChoice, AStreamWriteThatGrowsAFileIsHandedOverWhereThatIsRequired) {
  const File file = file_with({}, {.access = Access::write, .direct = true});
  const Memory memory = memory_with(slice(data(), 0, kSize));
  CudaStream stream = gpu().make_stream();
  Result<Receipt> outcome = Receipt();
  const auto keep = [&](const Result<Receipt>& result) { outcome = result; };
  ASSERT_TRUE(
      succeeds(engine().enqueue_write(stream, file, kOffset, memory.buffer(), keep, {.peer = PeerPolicy::require})));
  gpu().synchronize(stream);
  EXPECT_EQ(bytes_by(outcome, Queue::vendor_library), kBody);
  EXPECT_TRUE(same_bytes(slice(contents_of(file.name()), kOffset, kSize), slice(data(), 0, kSize)));
}

TEST_P(PeerChoice, WhatTheLibraryRefusesIsStagedAndTheReasonKept) {
  for (CudaStream stream : {CudaStream(), gpu().make_stream()}) {
    for (const auto& [answer, words] :
         {std::pair(-5011, "cuFile error 5011"), {-EIO, "Input/output"}, {4096, "only 4096"}}) {
      vendor().answer = answer;
      const File file = direct_file();
      const Receipt receipt = must(read(file, {}, stream));
      EXPECT_EQ(receipt.route(), Route::direct);
      EXPECT_EQ(receipt.reason(), Reason::peer_refused);
      EXPECT_TRUE(fails(engine().peer_status(file), Errc::unsupported, words));
      EXPECT_TRUE(fails(read(file, {.peer = PeerPolicy::require}, stream), Errc::unsupported, words));
    }
  }
  vendor().refuses_files = true;
  const File file = direct_file();
  EXPECT_EQ(must(read(file)).reason(), Reason::peer_refused);
  EXPECT_TRUE(fails(engine().peer_status(file), Errc::unsupported, "5003"));
}

TEST_P(PeerChoice, AFileCutShortUnderTheLibraryIsNoRefusal) {
  constexpr size_t kCut = kMiB + 7;
  const Memory memory = poisoned(kSize);
  for (CudaStream stream : {CudaStream(), gpu().make_stream()}) {
    const auto read_during_cut = [&](AtEnd at_end) {
      const File file = direct_file();
      vendor().before_moving = [&] { ASSERT_TRUE(succeeds(file.resize(kCut))); };
      const Options options{.at_end = at_end, .peer = PeerPolicy::require};
      if (stream == nullptr) return engine().read(file, kOffset, memory.buffer(), options);
      Result<Receipt> outcome = Receipt();
      const auto keep = [&](const Result<Receipt>& result) { outcome = result; };
      EXPECT_TRUE(succeeds(engine().enqueue_read(stream, file, kOffset, memory.buffer(), keep, options)));
      gpu().synchronize(stream);
      return outcome;
    };
    EXPECT_EQ(must(read_during_cut(AtEnd::stop)).bytes(), kCut - kOffset);
    EXPECT_TRUE(same_bytes(slice(contents_of(memory), 0, kCut - kOffset), slice(data(), kOffset, kCut - kOffset)));
    EXPECT_TRUE(fails(read_during_cut(AtEnd::fail), Errc::truncated));
  }
}

TEST_P(PeerChoice, ALibraryThatMayStageIsNeverCalledPeer) {
  vendor().stages = true;
  const Receipt receipt = must(read(direct_file()));
  EXPECT_EQ(receipt.route(), Route::direct);
  EXPECT_EQ(receipt.reason(), Reason::peer_unconfirmed);
}

TEST_P(PeerChoice, ADeadlineKeepsWorkFromTheLibrary) {
  EXPECT_TRUE(fails(engine().read(direct_file(), 0, poisoned(kSize).buffer(), {.deadline = Clock::now()}),
                    Errc::deadline_exceeded));
  EXPECT_EQ(vendor().calls, 0);
}

}  // namespace
}  // namespace headrace::test
