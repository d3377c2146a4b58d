// Engine::pack(), and reads of what it made.

#include <unistd.h>

#include <cstring>
#include <random>
#include <thread>

#include "codec/index.hpp"
#include "support/engine_fixture.hpp"
#include "support/packed.hpp"
#include "support/sim_gpu.hpp"

namespace headrace::test {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kTilesOffset = 48;

/// Every element, with whole tiles, short ones that can be coded, and odd ones that cannot.
constexpr std::array<Section, 9> kMixedSections{{{1001, Element::opaque},
                                                 {20 * kTileBytes + 64, Element::bf16},
                                                 {3 * kTileBytes + 6, Element::f16},
                                                 {0, Element::f32},
                                                 {3 * kTileBytes + 4096, Element::f32},
                                                 {2 * kTileBytes + 1024, Element::f8_e4m3},
                                                 {2 * kTileBytes + 1, Element::f8_e5m2},
                                                 {64, Element::bf16},
                                                 {kTileBytes + 5, Element::opaque}}};

Bytes values_for(std::span<const Section> sections) {
  Bytes all;
  for (const auto& [size_bytes, element] : sections)
    splice(all, all.size(), like_weights(element, size_bytes, all.size() + 1));
  return all;
}

class Packing : public EngineTest {
 protected:
  void SetUp() override {
    EngineTest::SetUp();
    machine().geometry = kTinyGeometry;
    machine().geometry.longest_kernel_delay = 10s;
  }

  const Bytes& original() const { return original_; }
  Packed& packed() { return packed_; }
  SimDriver& sim() { return static_cast<SimGpu&>(gpu()).sim(); }
  std::string_view usual_place() const { return device().is_gpu() ? "unpacked on the GPU" : "unpacked on the CPU"; }

  File stored(const Packed& packed, const OpenOptions& options = {.access = Access::read_write}) {
    Bytes bytes(kTilesOffset);
    splice(bytes, kTilesOffset, packed.tiles);
    return file_with(bytes, options);
  }
  File view(const OpenOptions& options = {}) { return packed_.view_of(stored(packed_, options), kTilesOffset); }

  /// Reads it all, checks it, and says where it was decoded.
  std::string read_all(const File& file, const Options& options = {}) {
    const Memory memory = poisoned(original_.size());
    const Receipt receipt = must(engine().read(file, 0, memory.buffer(), options));
    EXPECT_TRUE(same_bytes(contents_of(memory), original_));
    EXPECT_EQ(receipt.bytes(), original_.size());
    EXPECT_TRUE(receipt.verified());
    return std::string(receipt.detail(receipt.reason()));
  }

  Packed pack(const RangeList& list, std::span<const Section> sections) {
    const Memory out = poisoned(most_packed_bytes(sections));
    TileIndex all;
    for (const TileIndex& index : must(engine().pack(list, sections, out.buffer()))) all.append(index);
    return {slice(contents_of(out), 0, all.packed_bytes()), must(all.serialize())};
  }

  void expect_the_hosts_bytes(const Bytes& values, std::span<const Section> sections, size_t misalignment = 0) {
    const Memory memory = memory_with(poison_with(values.size() + misalignment, misalignment, values));
    RangeList list;
    list.add(list.add_source(File()), 0, memory.buffer(misalignment, values.size()));
    const Packed ours = pack(list, sections);
    const Packed hosts = pack_on_host(values, sections);
    EXPECT_TRUE(same_bytes(ours.tiles, hosts.tiles));
    EXPECT_TRUE(ours.index == hosts.index);

    const Memory again = poisoned(memory.size());
    EXPECT_TRUE(succeeds(
        engine().read(hosts.view_of(stored(hosts), kTilesOffset), 0, again.buffer(misalignment, values.size()))));
    EXPECT_TRUE(same_bytes(contents_of(again), contents_of(memory)));
  }

 private:
  const Bytes original_ = values_for(kMixedSections);
  Packed packed_ = pack_on_host(original_, kMixedSections);
};
ON_EVERY_TARGET(Packing);

TEST_P(Packing, EveryDeviceGivesTheSameBytesAtAnyAlignment) {
  for (const size_t misalignment : {0, 7, 4}) expect_the_hosts_bytes(original(), kMixedSections, misalignment);
}

// Tiles of zeros, of noise, and of all between, which have from none to the most levels. They take several launches.
TEST_P(Packing, EveryDeviceGivesTheSameBytesHoweverTheyAreSpread) {
  std::mt19937 dice(1);  // NOLINT(bugprone-random-generator-seed): it must repeat.
  std::vector<Section> sections;
  Bytes values;
  for (int tile = 0; tile < 600; ++tile) {
    sections.push_back({tile % 20 == 0 ? kTileBytes : 128 * (1 + dice() % 16),
                        static_cast<Element>(1 + tile % 5 + (tile % 20 == 0 ? tile / 20 % 5 : 0))});
    std::geometric_distribution<int> spread(1.0 / (1.01 + tile % 37));
    for (uint64_t byte = 0; byte < sections.back().size_bytes; ++byte)
      values.push_back(static_cast<std::byte>(spread(dice)));
  }
  expect_the_hosts_bytes(values, sections);
}

TEST_P(Packing, PagesAreGatheredAndScattered) {
  constexpr uint64_t kPages = 6;
  constexpr int64_t kPieceBytes = 5000;
  const Bytes cache = like_weights(Element::bf16, 8 * kPages * kPieceBytes, 1);
  const Memory from = memory_with(cache);
  const Memory to = poisoned(cache.size());
  const auto list_of = [&](const Memory& memory, const File& file) {
    const Array array{memory.data(), kPieceBytes, {{8, kPages * kPieceBytes}, {kPages, kPieceBytes}}};
    const std::array<uint64_t, 2> offsets{0, 8 * kPieceBytes};
    RangeList list;
    EXPECT_TRUE(succeeds(list.add_pages(list.add_source(file), offsets, must(PageLayout::of({&array, 1}, 1)),
                                        std::array<uint64_t, 2>{4, 1})));
    return list;
  };
  const std::vector<Section> sections(2, {8 * kPieceBytes, Element::bf16});
  const Packed pages = pack(list_of(from, File()), sections);

  Bytes in_order;
  Bytes expected(cache.size(), kPoison);
  for (const uint64_t page : {4, 1}) {
    for (uint64_t at = page * kPieceBytes; at < cache.size(); at += kPages * kPieceBytes) {
      splice(in_order, in_order.size(), slice(cache, at, kPieceBytes));
      splice(expected, at, slice(cache, at, kPieceBytes));
    }
  }
  EXPECT_TRUE(same_bytes(pages.tiles, pack_on_host(in_order, sections).tiles));
  EXPECT_TRUE(succeeds(total_of(engine().read(list_of(to, pages.view_of(stored(pages), kTilesOffset))))));
  EXPECT_TRUE(same_bytes(contents_of(to), expected));
}

TEST_P(Packing, AListThatDoesNotFillItsSectionsIsRefused) {
  const Memory memory = poisoned(4096);
  const auto pack_with = [&](uint64_t offset, Section section, Buffer out) {
    RangeList list;
    list.add(list.add_source(File()), offset, memory.buffer(0, 1000));
    return engine().pack(list, {&section, 1}, out);
  };
  const Buffer out = memory.buffer(2048, 1008);
  EXPECT_TRUE(succeeds(pack_with(0, {1000}, out)));
  EXPECT_TRUE(fails(pack_with(1, {1001}, out), Errc::invalid_argument, "gap"));
  EXPECT_TRUE(fails(pack_with(0, {1001}, out), Errc::invalid_argument, "longer"));
  EXPECT_TRUE(fails(pack_with(0, {999}, out), Errc::invalid_argument, "shorter"));
  EXPECT_TRUE(fails(pack_with(0, {1000}, memory.buffer(2048, 1007)), Errc::buffer_too_small, "1008"));
  EXPECT_TRUE(fails(pack_with(0, {1000}, memory.buffer(2049, 1008)), Errc::invalid_argument, "aligned"));
  EXPECT_TRUE(fails(pack_with(0, {1000}, memory.buffer(992, 1008)), Errc::invalid_argument, "overlaps"));
  alignas(16) std::array<std::byte, 1008> on_host{};
  EXPECT_EQ(pack_with(0, {1000}, {on_host.data(), on_host.size()}).ok(), !device().is_gpu());
}

TEST_P(Packing, IsDecodedWhereItsBytesGoAndCountsThem) {
  std::atomic<uint64_t> told_bytes = 0;
  EXPECT_EQ(read_all(view(), {.on_progress = [&](uint64_t bytes) { told_bytes += bytes; }}), usual_place());
  EXPECT_EQ(told_bytes, original().size());
  SKIP_WITHOUT_DIRECT_IO();
  EXPECT_EQ(read_all(view({.direct = true})), usual_place());
}

TEST_P(Packing, SeededRangesAndStridesChangeOnlyTheirOwnBytes) {
  inject_io_faults().short_percent = 20;
  std::mt19937 dice(1);  // NOLINT(bugprone-random-generator-seed): it must repeat.
  const std::array files{view(), view({.direct = true})};
  for (int call = 0; call < 24; ++call) {
    const Memory memory = poisoned(original().size());
    Bytes expected(memory.size(), kPoison);
    RangeList list;
    const RangeList::SourceId source = list.add_source(files[call % 2]);
    for (uint64_t at = dice() % 16, ranges = 1 + dice() % 5; ranges-- > 0;) {
      Strided runs{.run_bytes = 1 + dice() % (uint64_t{1} << (dice() % 14)), .count = 1 + dice() % 8};
      runs.stride_bytes = runs.run_bytes + dice() % (uint64_t{1} << (dice() % 16));
      runs.offset = dice() % (original().size() - runs.count * runs.stride_bytes);
      ASSERT_TRUE(succeeds(list.add_array(source, runs, {memory.buffer(at, 1).data, runs.size_bytes()})));
      for (uint64_t run = 0; run < runs.count; ++run, at += runs.run_bytes) {
        splice(expected, at, slice(original(), runs.offset + run * runs.stride_bytes, runs.run_bytes));
      }
    }
    ASSERT_TRUE(succeeds(total_of(engine().read(list))));
    ASSERT_TRUE(same_bytes(contents_of(memory), expected)) << "call " << call;
  }
}

TEST_P(Packing, ATileMayGoToMorePiecesThanOneLaunchTakes) {
  const Memory memory = poisoned(3 * 2000);
  Bytes expected(memory.size(), kPoison);
  std::vector<ReadRange> ranges;
  const File file = view();
  for (size_t piece = 0; piece < 2000; ++piece) {
    ranges.push_back({file, 2000 + 5 * piece, memory.buffer(3 * piece, 2)});
    splice(expected, 3 * piece, slice(original(), 2000 + 5 * piece, 2));
  }
  EXPECT_TRUE(succeeds(total_of(engine().read(ranges))));
  EXPECT_TRUE(same_bytes(contents_of(memory), expected));
}

TEST_P(Packing, AStreamOrAChecksumGetsTheOriginalBytes) {
  const Memory memory = poisoned(original().size());
  EXPECT_EQ(must(engine().read(view(), 0, memory.buffer(), {.checksum = true})).crc32(), crc32_of(original()));
  if (!device().is_gpu()) return;
  CudaStream stream = gpu().make_stream();
  for (const bool as_list : {false, true}) {
    const Memory streamed = poisoned(original().size());
    Result<Receipt> outcome = Error();
    const auto keep = [&](const Result<Receipt>& result) { outcome = result; };
    RangeList list;
    list.add(list.add_source(view()), 0, streamed.buffer());
    const Status queued = as_list ? engine().enqueue_read(stream, std::move(list), keep)
                                  : engine().enqueue_read(stream, view(), 0, streamed.buffer(), keep);
    ASSERT_TRUE(succeeds(queued));
    gpu().synchronize(stream);
    EXPECT_TRUE(must(outcome).verified());
    EXPECT_TRUE(same_bytes(contents_of(streamed), original()));
  }
}

TEST_P(Packing, ManyCallersShareTheDecoder) {
  const File file = view();
  std::vector<Memory> memories;
  memories.reserve(8);
  for (int caller = 0; caller < 8; ++caller) memories.push_back(poisoned(original().size()));
  std::vector<Operation> reads;
  reads.reserve(memories.size());
  for (const Memory& memory : memories) reads.push_back(engine().start_read(file, 0, memory.buffer()));
  for (const Operation& read : reads) EXPECT_TRUE(succeeds(total_of(read.wait())));
  for (const Memory& memory : memories) EXPECT_TRUE(same_bytes(contents_of(memory), original()));
}

TEST_P(Packing, DamageFailsOnlyTheReadsThatNeedTheTile) {
  const codec::Tile tile = must(codec::Index::parse(packed().index)).find(10 * kTileBytes);
  packed().tiles[tile.packed_end() - 1] ^= std::byte{0x10};
  const File file = view();
  const Memory memory = poisoned(original().size());
  const Result<Receipt> all = engine().read(file, 0, memory.buffer());
  ASSERT_TRUE(fails(all, Errc::io_error, "byte " + std::to_string(tile.offset) + " is damaged"));
  EXPECT_TRUE(is_checksum_mismatch(all.error()));
  EXPECT_TRUE(succeeds(engine().read(file, 0, memory.buffer(0, tile.offset))));
  EXPECT_TRUE(succeeds(engine().read(file, tile.end(), memory.buffer(0, original().size() - tile.end()))));
}

// The checksums match, as they would in a crafted file. scripts/test-gpu runs this under compute-sanitizer.
TEST_P(Packing, CraftedTilesAreRefusedOrDecodedAsTheCpuDoes) {
  std::mt19937 dice(1);  // NOLINT(bugprone-random-generator-seed): it must repeat.
  size_t refused = 0;
  for (int round = 0; round < 150; ++round) {
    const Section section{round % 2 == 0 ? kTileBytes : 1024, static_cast<Element>(1 + round % 5)};
    const auto element = static_cast<uint8_t>(section.element);
    Bytes tile = pack_on_host(like_weights(section.element, section.size_bytes, round + 1), section.element).tiles;
    const size_t levels_at = codec::TileLayout(element, static_cast<uint32_t>(section.size_bytes)).level_at(0);
    const size_t at = levels_at + dice() % (round % 3 == 0 ? 32 : tile.size() - levels_at);
    std::fill_n(&tile[at], round % 7 == 0 ? tile.size() - at : 1,
                round % 7 == 0 ? std::byte{0xff} : static_cast<std::byte>(dice()));
    const codec::TileSummary summary{static_cast<uint32_t>(tile.size()), crc32_of(tile)};
    codec::Index index;
    index.add(section, {&summary, 1});
    const Packed crafted{tile, must(index.serialize())};

    Bytes expected(section.size_bytes);
    const bool is_well_formed = codec::decode_tile(element, tile, summary.crc, expected);
    const Memory memory = poisoned(section.size_bytes);
    ASSERT_EQ(engine().read(crafted.view_of(stored(crafted), kTilesOffset), 0, memory.buffer()).ok(), is_well_formed)
        << round;
    ASSERT_TRUE(!is_well_formed || same_bytes(contents_of(memory), expected)) << round;
    refused += is_well_formed ? 0 : 1;
  }
  EXPECT_TRUE(refused > 30 && refused < 140) << refused;
}

TEST_P(Packing, AFileThatIsCutShortIsAnError) {
  const File file = stored(packed());
  const File before = packed().view_of(file, kTilesOffset);
  ASSERT_EQ(ftruncate(file.descriptor(), 100'000), 0);
  const Memory memory = poisoned(original().size());
  EXPECT_TRUE(fails(engine().read(before, 0, memory.buffer(), {.at_end = AtEnd::stop}), Errc::end_of_file, "100000"));
  EXPECT_TRUE(fails(unpacked(file, kTilesOffset, must(TileIndex::parse(packed().index))), Errc::io_error, "cut short"));
  EXPECT_TRUE(fails(engine().write(before, 0, memory.buffer()), Errc::permission_denied));
}

class PackingBesideKernels : public Packing {};
ON_EVERY_GPU(PackingBesideKernels);

TEST_P(PackingBesideKernels, TheCpuDecodesAndPackingMeetsItsDeadline) {
  machine().geometry.longest_kernel_delay = 1ms;
  const File file = view();
  read_all(file);  // Loads the kernels, and pins the slots.
  const Memory memory = poisoned(original().size());
  const Memory out = poisoned(most_packed_bytes(kMixedSections));
  RangeList list;
  list.add(list.add_source(File()), 0, memory.buffer());
  gpu::Stream stream = gpu().make_stream();
  for (const auto launch : {&GpuRig::fill_with_kernel, &GpuRig::spread_kernel}) {
    const auto kernel = (gpu().*launch)(stream);
    std::this_thread::sleep_for(5ms);  // So that the last probe's answer is stale.
    const Receipt receipt = must(engine().read(file, 0, memory.buffer()));
    EXPECT_EQ(receipt.detail(receipt.reason()), "unpacked on the CPU");
    EXPECT_TRUE(fails(engine().pack(list, kMixedSections, out.buffer(), {.deadline = Clock::now() + 10ms}),
                      Errc::deadline_exceeded));
    kernel->open();
    gpu().synchronize(stream);
    EXPECT_TRUE(same_bytes(contents_of(memory), original()));
  }
}

class PackingFaults : public Packing {};
ON_ONE_TARGET(PackingFaults, Target::simulated_gpu);

TEST_P(PackingFaults, TheCpuTakesOverFromAGpuThatGetsBusy) {
  machine().geometry.longest_kernel_delay = 1ms;
  std::atomic<size_t> runs = 0;
  const auto get_busy = [&](uint64_t /*bytes*/) {
    if (++runs != 2 * kTinyGeometry.max_slots) return;
    sim().faults().kernel_delay = 1s;
    std::this_thread::sleep_for(5ms);  // Until the next probe.
  };
  const Bytes values = like_weights(Element::bf16, 400 * kTileBytes, 1);
  const Packed long_one = pack_on_host(values, Element::bf16);
  const Memory memory = poisoned(values.size());
  const File file = long_one.view_of(stored(long_one), kTilesOffset);
  const Receipt receipt = must(engine().read(file, 0, memory.buffer(), {.on_progress = get_busy}));
  EXPECT_EQ(receipt.detail(receipt.reason()), "unpacked partly on the GPU and partly on the CPU");
  EXPECT_TRUE(same_bytes(contents_of(memory), values));
}

// The driver holds a launch up while another thread allocates, as PyTorch does all through a load.
TEST_P(PackingFaults, AReadThatTheDriverHoldsUpDoesNotSendAnotherToTheCpu) {
  machine().geometry.longest_kernel_delay = 1ms;
  std::atomic_flag is_held_up;
  sim().faults().before_probe = [&] {
    if (is_held_up.test_and_set()) return;
    is_held_up.notify_one();
    std::this_thread::sleep_for(100ms);
  };
  const File file = view();
  engine();
  const std::jthread first([&] { EXPECT_EQ(read_all(file), "unpacked on the GPU"); });
  is_held_up.wait(false);
  EXPECT_EQ(read_all(file), "unpacked on the GPU");
}

TEST_P(PackingFaults, TheCpuDecodesForAGpuWithNoMemoryOrNoKernels) {
  sim().faults().free_bytes = kMiB;
  EXPECT_EQ(read_all(view()), "unpacked on the CPU");
  sim().faults().free_bytes = kGiB;
  stop_engine();
  sim().faults().kernels_fail_to_load = true;
  EXPECT_EQ(read_all(view()), "unpacked on the CPU");
}

TEST_P(PackingFaults, ALaunchThatFailsIsAnErrorAndTheNextReadWorks) {
  const File file = view();
  const Memory memory = poisoned(original().size());
  sim().faults().codec_kernels_before_failure = 3;
  EXPECT_TRUE(fails(engine().read(file, 0, memory.buffer()), Errc::gpu_error, "refused"));
  EXPECT_EQ(read_all(file), usual_place());
}

}  // namespace
}  // namespace headrace::test
