// Entries that are packed.

#include "support/packed.hpp"

#include <fstream>

#include "kv/kv_fixture.hpp"
#include "support/sim_gpu.hpp"

namespace headrace::test {
namespace {

/// A cache of 40 pages, each in two pieces.
class PackedKV : public KVTest {
 protected:
  static constexpr size_t kCachePages = 40;
  static constexpr size_t kHalfBytes = 20'480;

  Result<KVStore> try_open_on(const Memory& memory, KVOptions options) {
    const Array array{
        memory.data(), 2, {{2, kCachePages * kHalfBytes}, {kCachePages, kHalfBytes}, {kHalfBytes / 2, 2}}};
    options.dtype = "bfloat16";
    return KVStore::open(engine(), root(), {&array, 1}, 1, options);
  }
  KVStore open_on(const Memory& memory, const KVOptions& options = {.packing = Element::bf16}) {
    return must(try_open_on(memory, options));
  }
  const Bytes& values() const { return values_; }
  static uint64_t size_of(const KVStore& store, const std::string& key) {
    return std::filesystem::file_size(must(store.name_of(key)));
  }

 private:
  const Bytes values_ = like_weights(Element::bf16, 2 * kCachePages * kHalfBytes, 1);
};
ON_EVERY_TARGET(PackedKV);
using PackedKVOnHost = PackedKV;
ON_ONE_TARGET(PackedKVOnHost, Target::host);
using PackedKVFaults = PackedKV;
ON_ONE_TARGET(PackedKVFaults, Target::simulated_gpu);

TEST_P(PackedKV, WhatShrinksIsPackedAndAnyStoreLoadsBothKinds) {
  Bytes mixed = values();
  for (const size_t half : {0, 1}) splice(mixed, (half * kCachePages + 3) * kHalfBytes, random_bytes(kHalfBytes, half));
  const Keys keys = keys_of("a", kCachePages);
  const Memory from = memory_with(mixed);
  const KVStore saver = open_on(from);
  EXPECT_EQ(must(save(saver, keys)).bytes(), mixed.size());
  EXPECT_GT(size_of(saver, keys[3]), 2 * kHalfBytes);
  EXPECT_EQ(size_of(saver, keys[3]) - size_of(saver, keys[2]), 3 * 4096U);

  const Memory to = poisoned(mixed.size());
  const KVStore loader = open_on(to, {});
  EXPECT_EQ(must(loader.lookup(keys)), keys.size());
  const Receipt receipt = must(load(loader, keys));
  EXPECT_TRUE(receipt.verified());
  EXPECT_EQ(receipt.bytes(), mixed.size());
  EXPECT_TRUE(same_bytes(contents_of(to), mixed));
}

TEST_P(PackedKV, AnEntryOfSeveralPagesIsSavedAndLoadedInPart) {
  const Memory memory = memory_with(values());
  const KVStore store = open_on(memory, {.pages_per_entry = 3, .packing = Element::bf16});
  ASSERT_TRUE(succeeds(outcomes_of(store.start_save({"a"}, {KVStore::kNoPage, 5, 9}))[0]));
  ASSERT_TRUE(succeeds(outcomes_of(store.start_load({"a"}, {KVStore::kNoPage, KVStore::kNoPage, 20}))[0]));
  Bytes expected = values();
  for (const size_t at : {size_t{0}, kCachePages * kHalfBytes}) {
    splice(expected, at + 20 * kHalfBytes, slice(values(), at + 9 * kHalfBytes, kHalfBytes));
  }
  EXPECT_TRUE(same_bytes(contents_of(memory), expected));
  EXPECT_TRUE(fails(outcomes_of(store.start_load({"a"}, {1, 2, 3}))[0], Errc::io_error, "without its page 0"));
}

TEST_P(PackedKVOnHost, DamageToTilesOrTailIsAMissFromThenOn) {
  const Memory memory = memory_with(values());
  const KVStore store = open_on(memory, {.verify = false, .packing = Element::bf16});
  ASSERT_TRUE(succeeds(save(store, {"a"})));
  const uint64_t size_bytes = size_of(store, "a");
  std::vector<uint64_t> offsets{0, 20'000};
  for (uint64_t from_end = 1; from_end <= 100; ++from_end) offsets.push_back(size_bytes - from_end);
  for (const uint64_t offset : offsets) {
    const std::string path = must(store.name_of("a"));
    const auto flipped = static_cast<char>(contents_of(path).at(offset) ^ std::byte{1});
    std::fstream(path, std::ios::in | std::ios::out).seekp(static_cast<std::streamoff>(offset)).put(flipped);
    ASSERT_TRUE(fails(load(store, {"a"}, 1), Errc::io_error, "damaged")) << offset;
    ASSERT_EQ(must(store.lookup(Keys{"a"})), 0U);
    ASSERT_TRUE(succeeds(save(store, {"a"})));
  }
}

TEST_P(PackedKVOnHost, APlainEntryThatIsCutToAPackedSizeIsRefused) {
  const Memory memory = memory_with(values());
  const KVStore store = open_on(memory, {});
  ASSERT_TRUE(succeeds(save(store, {"a"})));
  std::filesystem::resize_file(must(store.name_of("a")), size_of(store, "a") - 4096);
  EXPECT_TRUE(fails(load(store, {"a"}), Errc::io_error, "its trailer"));
  EXPECT_EQ(must(store.lookup(Keys{"a"})), 0U);
}

TEST_P(PackedKVOnHost, TheSameCapacityHoldsMoreEntries) {
  const Memory memory = memory_with(values());
  const uint64_t capacity_bytes = kv::kLedgerCharge + 20 * kv::charge_for(2 * kHalfBytes + 200);
  const KVStore store = open_on(memory, {.capacity_bytes = capacity_bytes, .packing = Element::bf16});
  const Keys keys = keys_of("a", kCachePages);
  static_cast<void>(save(store, keys));
  EXPECT_EQ(must(store.lookup(keys)), (capacity_bytes - kv::kLedgerCharge) / kv::charge_for(size_of(store, keys[0])));
  EXPECT_GE(must(store.lookup(keys)), 27U);
}

// Byte i of its one page is 0x3f if i is odd, and otherwise the low 7 bits of i / 2.
TEST_P(PackedKVOnHost, TheGoldenEntryOfVersion2IsReadAndWrittenAlike) {
  std::vector<uint16_t> page(8192);
  const Array array{page.data(), 2, {{1, 16384}, {8192, 2}}};
  std::filesystem::copy(HEADRACE_KV_GOLDEN, root(), std::filesystem::copy_options::recursive);
  const KVStore store =
      must(KVStore::open(engine(), root(), {&array, 1}, 0,
                         {.name_space = "golden/packed", .dtype = "bfloat16", .packing = Element::bf16}));
  ASSERT_TRUE(succeeds(load(store, {"key"})));
  for (size_t index = 0; index < page.size(); ++index) ASSERT_EQ(page[index], 0x3f00 | index % 128);

  const std::string path = must(store.name_of("key"));
  const Bytes golden = contents_of(path);
  std::filesystem::remove(path);
  ASSERT_TRUE(succeeds(save(store, {"key"})));
  EXPECT_TRUE(same_bytes(contents_of(path), golden));
}

TEST_P(PackedKVFaults, WithNoMemoryToPackInItSavesPlainEntries) {
  static_cast<SimGpu&>(gpu()).sim().faults().free_bytes = kMiB;
  const Memory memory = memory_with(values());
  const KVStore store = open_on(memory);
  EXPECT_TRUE(succeeds(save(store, {"a"})));
  EXPECT_GT(size_of(store, "a"), 2 * kHalfBytes);
}

TEST_P(PackedKVFaults, ArraysOnTwoDevicesAreRefused) {
  const Memory memory = poisoned(64);
  std::array<uint16_t, 32> on_host{};
  const std::array<Array, 2> arrays{{{memory.data(), 2, {{32, 2}}}, {on_host.data(), 2, {{32, 2}}}}};
  EXPECT_TRUE(fails(KVStore::open(engine(), root(), arrays, 0, {.packing = Element::bf16}), Errc::invalid_argument,
                    "one device"));
}

}  // namespace
}  // namespace headrace::test
