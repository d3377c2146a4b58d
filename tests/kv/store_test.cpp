// Saving, looking up and loading, on every kind of memory.

#include <fcntl.h>

#include <fstream>

#include "kv/kv_fixture.hpp"
#include "support/descriptor_limit.hpp"

namespace headrace::test {
namespace {

namespace fs = std::filesystem;

using KVStoreTest = KVTest;
ON_EVERY_TARGET(KVStoreTest);
using KVOnGpu = KVTest;
ON_EVERY_GPU(KVOnGpu);
using KVOnHost = KVTest;
ON_ONE_TARGET(KVOnHost, Target::host);

void flip_bit(const std::string& path, size_t offset) {
  const auto flipped = static_cast<char>(contents_of(path).at(offset) ^ std::byte{1});
  std::fstream(path, std::ios::in | std::ios::out).seekp(static_cast<std::streamoff>(offset)).put(flipped);
}

size_t threads_named(std::string_view name) {
  size_t count = 0;
  for (const fs::directory_entry& task : fs::directory_iterator("/proc/self/task")) {
    std::string own;
    std::ifstream(task.path() / "comm") >> own;
    count += own == name ? 1 : 0;
  }
  return count;
}

TEST_P(KVStoreTest, AnotherStoreLoadsWhatWasSavedAndChangesNoOtherPage) {
  const Keys keys = keys_of("a", 70);
  EXPECT_EQ(must(save(open(), keys)).bytes(), 70 * kPageBytes);

  const KVStore store = open();
  EXPECT_EQ(must(store.lookup(keys_of("a", 75))), 70U);
  for (size_t key = 0; key < 35; ++key) evict(must(store.name_of(keys[key])));
  const Receipt receipt = must(load(store, keys, 100));
  EXPECT_EQ(receipt.bytes(), 70 * kPageBytes);
  EXPECT_TRUE(receipt.verified());
  const Bytes all = contents_of(cache());
  for (uint64_t id = 0; id < kPages; ++id) {
    ASSERT_TRUE(same_bytes(page_in(all, id), original_page(id >= 100 && id < 170 ? id - 100 : id))) << id;
  }
  const KVStats stats = store.stats();
  EXPECT_EQ(std::tuple(stats.hits, stats.misses, stats.loaded, stats.loaded_bytes),
            std::tuple(70, 5, 70, 70 * kPageBytes));
}

TEST_P(KVStoreTest, OnManyCoresTwelveThreadsLoadAndSaveTheRightBytes) {
  if (DescriptorLimit::highest() < 2048) GTEST_SKIP() << "twelve threads need a limit of 2,048 descriptors";
  const DescriptorLimit enough(2048);
  constexpr size_t kLength = 12;
  const auto keys_of_prefix = [](size_t prefix) { return keys_of(std::to_string(prefix) + "-", kLength); };
  settings().threads = 16;
  const KVStore store = open();
  for (size_t prefix = 0; prefix < 8; ++prefix) must(save(store, keys_of_prefix(prefix), prefix * kLength));

  std::vector<Operation> operations;
  for (size_t prefix = 0; prefix < 8; ++prefix) {
    operations.push_back(must(store.start_save(keys_of_prefix(8 + prefix), ids_from(prefix * kLength, kLength))));
    operations.push_back(must(store.start_load(keys_of_prefix(prefix), ids_from(100 + prefix * kLength, kLength))));
  }
  for (const Operation& operation : operations) EXPECT_TRUE(succeeds(total_of(operation.wait())));
  EXPECT_TRUE(eventually([] { return threads_named("headrace-kv") == 12; }));  // An earlier test's may be exiting.
  const Bytes all = contents_of(cache());
  for (uint64_t id = 0; id < 8 * kLength; ++id)
    ASSERT_TRUE(same_bytes(page_in(all, 100 + id), original_page(id))) << id;

  for (size_t prefix = 0; prefix < 8; ++prefix) {
    EXPECT_TRUE(must(load(store, keys_of_prefix(8 + prefix))).verified());
    EXPECT_TRUE(same_bytes(page(kLength - 1), original_page(prefix * kLength + kLength - 1))) << prefix;
  }
}

TEST_P(KVStoreTest, DamageFailsOnlyItsKeyAndIsAMissFromThenOn) {
  const KVStore store = open();
  const Keys keys = keys_of("a", 6);
  must(save(store, keys));
  const auto path = [&](size_t key) { return must(store.name_of(keys[key])); };
  flip_bit(path(1), kPageBytes - 1);
  fs::resize_file(path(2), 4096);
  fs::remove(path(3));
  fs::copy_file(path(0), path(4), fs::copy_options::overwrite_existing);

  const auto outcomes = outcomes_of(store.start_load(keys, ids_from(100, 6)));
  EXPECT_TRUE(succeeds(outcomes[0]) && succeeds(outcomes[5]));
  EXPECT_TRUE(fails(outcomes[1], Errc::io_error, "does not match its checksum"));
  EXPECT_TRUE(fails(outcomes[2], Errc::io_error, "it has 4096 bytes"));
  EXPECT_TRUE(fails(outcomes[3], Errc::not_found, path(3)));
  EXPECT_TRUE(fails(outcomes[4], Errc::io_error, "not that of this key"));
  EXPECT_EQ(held(store, keys), "100001");
  EXPECT_EQ(store.stats().lost, 4U);

  EXPECT_EQ(must(save(store, keys)).bytes(), 4 * kPageBytes);
  must(load(store, keys, 100));
  EXPECT_TRUE(same_bytes(page(101), original_page(1)));
}

TEST_P(KVStoreTest, AnEntryOfSeveralPagesIsLoadedAndSavedInPart) {
  constexpr uint64_t kNone = KVStore::kNoPage;
  const KVStore store = open({.pages_per_entry = 3});
  const Keys keys = keys_of("a", 2);
  EXPECT_EQ(must(total_of(outcomes_of(store.start_save(keys, {0, 1, 2, kNone, 4, kNone})))).bytes(), 4 * kPageBytes);
  const Receipt receipt = must(total_of(outcomes_of(store.start_load(keys, {kNone, 101, 100, kNone, 104, kNone}))));
  EXPECT_EQ(receipt.bytes(), 3 * kPageBytes);
  EXPECT_TRUE(same_bytes(page(101), original_page(1)));
  EXPECT_TRUE(same_bytes(page(100), original_page(2)));
  EXPECT_TRUE(same_bytes(page(104), original_page(4)));
  EXPECT_TRUE(
      fails(outcomes_of(store.start_load({keys[1]}, {110, 111, kNone}))[0], Errc::io_error, "without its page 0"));
}

TEST_P(KVOnGpu, ASaveFollowsTheDefaultStream) {
  const KVStore store = open();
  const auto gate = gpu().close_gate(nullptr);
  gpu().fill_async(cache().data(), std::byte{7}, kPieceBytes, nullptr);
  const Operation saving = must(store.start_save({"a"}, {0}));
  EXPECT_FALSE(saving.wait_for(std::chrono::milliseconds(20)));
  gate->open();
  must(total_of(saving.wait()));
  EXPECT_TRUE(
      same_bytes(slice(contents_of(must(store.name_of("a"))), 0, kPieceBytes), Bytes(kPieceBytes, std::byte{7})));
}

TEST_P(KVOnHost, EveryByteOfATrailerCounts) {
  const KVStore store = open({.name_space = "model", .dtype = "bfloat16"});
  must(save(store, {"key"}));
  const std::string path = must(store.name_of("key"));
  for (size_t offset = kPageBytes, end = fs::file_size(path); offset < end; ++offset) {
    flip_bit(path, offset);
    ASSERT_TRUE(fails(load(store, {"key"}, 100), Errc::io_error, "is damaged")) << offset;
    must(save(store, {"key"}));
  }
}

TEST_P(KVOnHost, EntriesAreTiedToTheNamespaceTheDtypeAndTheLayout) {
  must(save(open({.name_space = "a", .dtype = "bfloat16"}), {"key"}));
  const Keys keys = {"key"};
  EXPECT_EQ(must(open({.name_space = "a", .dtype = "bfloat16"}).lookup(keys)), 1U);
  EXPECT_EQ(must(open({.name_space = "b", .dtype = "bfloat16"}).lookup(keys)), 0U);
  EXPECT_EQ(must(open({.name_space = "a", .dtype = "float16"}).lookup(keys)), 0U);
  EXPECT_EQ(must(open({.name_space = "ab", .dtype = "float16"}).lookup(keys)), 0U);

  std::vector<Array> arrays = layers();
  for (Array& array : arrays) array.dimensions[1].count = 10;
  const KVOptions same{.name_space = "a", .dtype = "bfloat16"};
  EXPECT_EQ(must(must(KVStore::open(engine(), root(), arrays, 1, same)).lookup(keys)), 1U) << "a smaller cache";
  std::swap(arrays[1].dimensions[0], arrays[1].dimensions[2]);
  EXPECT_EQ(must(must(KVStore::open(engine(), root(), arrays, 1, same)).lookup(keys)), 0U);
}

TEST_P(KVOnHost, UnderVllmsNamesAnotherNamespacesEntryIsRefused) {
  const std::string key("\xab\xcd\xef\x01\0\0\0\x0b", 8);
  const KVStore first = open({.name_space = "a", .vllm_folder = "model_r0"});
  EXPECT_EQ(must(first.name_of(key)), root() + "/model_r0/abc/de_g11/abcdef01.bin");
  must(save(first, {key}));
  EXPECT_TRUE(
      fails(load(open({.name_space = "b", .vllm_folder = "model_r0"}), {key}, 100), Errc::io_error, "namespace"));
  EXPECT_TRUE(same_bytes(page(100), original_page(100)));
  EXPECT_FALSE(fs::exists(root() + "/model_r0/abc")) << "folders that are left empty go too";

  const std::string foreign = scratch().put_text("kv/other_r0/abc/de_g0/abcdef01.bin", "vLLM's own");
  EXPECT_TRUE(fails(try_open({.vllm_folder = "other_r0"}), Errc::already_exists, "did not write"));
  EXPECT_TRUE(fs::exists(foreign));
}

TEST_P(KVOnHost, WithoutVerifyingTheReceiptSaysSo) {
  const KVStore store = open({.verify = false});
  must(save(store, {"a"}));
  flip_bit(must(store.name_of("a")), 0);
  EXPECT_FALSE(must(load(store, {"a"}, 100)).verified());
  EXPECT_TRUE(fails(load(open(), {"a"}, 100), Errc::io_error, "checksum"));
}

TEST_P(KVOnHost, AShortEntryIsAMissAndIsSavedAgain) {
  const KVStore store = open();
  const Keys keys = keys_of("a", 3);
  must(save(store, keys));
  fs::resize_file(must(store.name_of(keys[1])), 0);  // As after a power cut.
  EXPECT_EQ(must(store.lookup(keys)), 1U);
  EXPECT_EQ(must(save(store, keys)).bytes(), kPageBytes);
  EXPECT_EQ(must(store.lookup(keys)), 3U);
}

TEST_P(KVOnHost, MistakesAreRefusedAtTheCall) {
  const KVStore store = open();
  EXPECT_TRUE(fails(store.start_save({"a", "b"}, {0}), Errc::invalid_argument, "2 keys but 1 ids"));
  EXPECT_TRUE(fails(store.start_save({"a"}, {kPages}), Errc::invalid_argument, "no page 200"));
  EXPECT_TRUE(fails(store.start_load({"a", "b"}, {3, 3}), Errc::invalid_argument, "page 3 twice"));
  EXPECT_TRUE(fails(store.start_save({""}, {0}), Errc::invalid_argument, "a key has 1 to 4096 bytes"));
  EXPECT_TRUE(fails(store.lookup(Keys{std::string(4097, 'k')}), Errc::invalid_argument, "not 4097"));
  EXPECT_TRUE(fails(try_open({.capacity_bytes = kPageBytes}), Errc::invalid_argument, "holds no entry"));
  EXPECT_TRUE(fails(try_open({.pages_per_entry = 0}), Errc::invalid_argument, "1 to 4096 pages"));
  EXPECT_TRUE(fails(try_open({.vllm_folder = "../up"}), Errc::invalid_argument, "name of a folder"));
  const std::string file = scratch().put_text("file", "");
  EXPECT_TRUE(fails(KVStore::open(engine(), file, layers(), 1, {}), Errc::not_found, "Not a directory"));
  EXPECT_TRUE(outcomes_of(store.start_save({}, {})).empty());
  EXPECT_EQ(must(save(store, {"twice", "twice"})).bytes(), kPageBytes);
}

TEST_P(KVOnHost, AFailedWriteLeavesNoEntryAndAFullDiskIsOnlyADrop) {
  std::atomic<int> error = 0;
  inject_io_faults().intercept = [&](const os::IoRequest& request) {
    return request.direction == Direction::write ? error.load() : 0;
  };
  const KVStore store = open();
  must(save(store, keys_of("old", 3)));
  error = EIO;
  const Result<Receipt> failed = save(store, {"a"});
  EXPECT_TRUE(fails(failed, Errc::io_error) && !was_dropped(failed.error()));
  error = EDQUOT;
  EXPECT_TRUE(was_dropped(save(store, {"a"}).error()));
  EXPECT_EQ(held(store, {"a", "old0", "old1", "old2"}), "0110") << "room is made for the next save";
  EXPECT_EQ(store.stats().dropped, 1U);
}

TEST_P(KVOnHost, AStaleHandleIsAnEvictionAndABadSectorIsDamage) {
  std::atomic<int> error = 0;
  inject_io_faults().intercept = [&](const os::IoRequest& /*request*/) { return error.load(); };
  const KVStore store = open();
  must(save(store, {"a"}));
  error = ESTALE;
  EXPECT_TRUE(fails(load(store, {"a"}), Errc::not_found));
  EXPECT_EQ(held(store, {"a"}), "1");
  error = EIO;
  EXPECT_TRUE(fails(load(store, {"a"}), Errc::io_error));
  EXPECT_EQ(held(store, {"a"}), "0");
}

/// Holds every write until it is opened.
class WriteGate {
 public:
  explicit WriteGate(IoFaults& faults) {
    faults.intercept = [this](const os::IoRequest& request) {
      if (request.direction == Direction::write) {
        reached_ = true;
        is_open_.wait(false);
      }
      return 0;
    };
  }
  bool reached() const { return reached_; }
  void open() {
    is_open_ = true;
    is_open_.notify_all();
  }

 private:
  std::atomic<bool> reached_ = false;
  std::atomic<bool> is_open_ = false;
};

TEST_P(KVOnHost, ALoadPassesQueuedSavesWhichCanBeWithdrawnOrTimeOut) {
  must(save(open(), {"held"}));
  std::optional<Engine> first_engine = engine();
  stop_engine();
  WriteGate gate(inject_io_faults());
  const KVStore store = open();
  const Operation stalled = must(store.start_save(keys_of("a", 100), ids_from(0, 100)));
  const Operation withdrawn = must(store.start_save({"b"}, {0}));
  const Operation late = must(store.start_save({"c"}, {0}, {.deadline = Clock::now() + std::chrono::milliseconds(20)}));
  EXPECT_TRUE(eventually([&] { return gate.reached(); }));

  EXPECT_TRUE(succeeds(load(store, {"held"}, 150)));
  EXPECT_TRUE(withdrawn.withdraw() && withdrawn.done());
  EXPECT_TRUE(fails(late.wait()[0], Errc::deadline_exceeded));
  EXPECT_FALSE(stalled.withdraw() || stalled.done());
  gate.open();
  EXPECT_TRUE(succeeds(total_of(stalled.wait())));
  EXPECT_EQ(stalled.bytes_done(), 100 * kPageBytes);
  EXPECT_EQ(held(store, {"a99", "b", "c"}), "100");
}

TEST_P(KVOnHost, AnOperationEndsWithItsStore) {
  std::optional<KVStore> store = open();
  const Operation saving = must(store->start_save(keys_of("a", kPages), ids_from(0, kPages)));
  store.reset();
  ASSERT_TRUE(saving.done());
  for (const Result<Receipt>& outcome : saving.wait()) EXPECT_TRUE(outcome || fails(outcome, Errc::cancelled));
}

TEST_P(KVOnHost, AForkedChildUsesTheStoreToo) {
  SKIP_WHERE_FORKS_CANNOT_HAVE_THREADS();
  const KVStore store = open();
  must(save(store, {"parent"}));
  EXPECT_TRUE(
      passes_in_child([&] { EXPECT_TRUE(succeeds(load(store, {"parent"})) && succeeds(save(store, {"child"}))); }));
  EXPECT_TRUE(succeeds(load(store, {"child"})));
}

// Page i of the golden entries is the bytes 16 i to 16 i + 15. One has vLLM's name, and lacks its first page.
TEST_P(KVOnHost, TheGoldenEntriesOfVersion1AreReadAndWrittenAlike) {
  const Keys keys = {std::string("\x01\x23\x45\x67\0\0\0\0", 8)};
  for (const auto& [folder, ids] : {std::pair<std::string, Ids>("", {0, 1}), {"golden_r0", {KVStore::kNoPage, 1}}}) {
    std::array<uint8_t, 32> bytes{};
    const Array array{bytes.data(), 2, {{2, 16}, {2, 8}, {4, 2}}};
    const KVOptions options{
        .name_space = "golden/rank0", .dtype = "bfloat16", .pages_per_entry = 2, .vllm_folder = folder};
    fs::copy(HEADRACE_KV_GOLDEN, root(), fs::copy_options::recursive | fs::copy_options::skip_existing);
    const KVStore store = must(KVStore::open(engine(), root(), {&array, 1}, 0, options));
    ASSERT_TRUE(succeeds(outcomes_of(store.start_load(keys, ids))[0]));
    for (size_t at = folder.empty() ? 0 : 16; at < bytes.size(); ++at) ASSERT_EQ(bytes[at], at);

    const std::string path = must(store.name_of(keys[0]));
    const Bytes golden = contents_of(path);
    fs::remove(path);
    ASSERT_TRUE(succeeds(outcomes_of(store.start_save(keys, ids))[0]));
    EXPECT_TRUE(same_bytes(contents_of(path), golden));
  }
}

}  // namespace
}  // namespace headrace::test
