#include <filesystem>
#include <fstream>

#include "headrace/safetensors.hpp"
#include "support/descriptor_limit.hpp"
#include "support/engine_fixture.hpp"

namespace headrace::test {
namespace {

namespace st = safetensors;

class SafetensorsModel : public EngineTest {
 protected:
  /// Saves one tensor of bytes from the test's device, and opens the file.
  st::Model model_of(const Bytes& data, std::vector<uint64_t> shape) {
    const Memory memory = memory_with(data);
    const st::Entry entry{"t", st::Dtype::u8, std::move(shape), memory.buffer()};
    EXPECT_TRUE(succeeds(st::save(engine(), scratch().path("model.safetensors"), {&entry, 1})));
    return must(st::Model::open(engine(), scratch().folder()));
  }
};
ON_EVERY_TARGET(SafetensorsModel);

TEST_P(SafetensorsModel, ReadsWhatWasSavedAndFindsItAligned) {
  const std::vector<std::pair<st::Dtype, uint64_t>> kinds = {{st::Dtype::u8, 3},          {st::Dtype::bf16, 100'001},
                                                             {st::Dtype::f64, 5},         {st::Dtype::f32, 0},
                                                             {st::Dtype::i8, 256 * kKiB}, {st::Dtype::f6_e2m3, 4}};
  std::vector<Memory> sources;
  std::vector<st::Entry> entries;
  for (const auto& [dtype, length] : kinds) {
    sources.push_back(memory_with(random_bytes(length * st::bits_of(dtype) / 8, length)));
    entries.push_back({std::string(to_string(dtype)), dtype, {length}, sources.back().buffer()});
  }
  ASSERT_TRUE(succeeds(st::save(engine(), scratch().path("a"), entries, st::Metadata{{"k", "\"v\""}})));

  const st::Model model = must(st::Model::open(engine(), scratch().path("a")));
  EXPECT_EQ(model.shards()[0].metadata, (st::Metadata{{"k", "\"v\""}}));
  EXPECT_EQ(model.find("I8")->offset % 4096, 0U);
  std::vector<Memory> loaded;
  std::vector<st::Request> requests;
  for (const st::Entry& entry : entries) {
    const st::Tensor* tensor = model.find(entry.name);
    ASSERT_NE(tensor, nullptr);
    EXPECT_EQ(tensor->offset % std::max(st::bits_of(tensor->dtype) / 8, 1U), 0U);
    loaded.push_back(poisoned(tensor->size_bytes));
    requests.push_back({tensor, loaded.back().buffer()});
  }
  ASSERT_TRUE(succeeds(model.read(requests)));
  for (size_t i = 0; i < loaded.size(); ++i) EXPECT_TRUE(same_bytes(contents_of(loaded[i]), contents_of(sources[i])));
}

TEST_P(SafetensorsModel, NeighboursInOneGpuAllocationAreReadAsOneRange) {
  constexpr size_t kBytes = 1000;
  const Bytes data = random_bytes(5 * kBytes, 1);
  const Memory source = memory_with(data);
  std::vector<st::Entry> entries;
  entries.reserve(5);
  for (size_t i = 0; i < 5; ++i) {
    entries.push_back({std::to_string(i), st::Dtype::u8, {kBytes}, source.buffer(i * kBytes, kBytes)});
  }
  ASSERT_TRUE(succeeds(st::save(engine(), scratch().path("a"), entries)));
  const st::Model model = must(st::Model::open(engine(), scratch().path("a")));

  // 1 follows 0 in both ways, 3 follows 1 only in memory, and 4 follows 3 only in the file.
  const Memory memory = poisoned(5 * kBytes);
  Bytes expected(5 * kBytes, kPoison);
  std::vector<st::Request> requests;
  for (const auto& [tensor, place] : {std::pair<size_t, size_t>{0, 0}, {1, 1}, {3, 2}, {4, 4}}) {
    requests.push_back({model.find(std::to_string(tensor)), memory.buffer(place * kBytes, kBytes)});
    std::copy_n(&data[tensor * kBytes], kBytes, &expected[place * kBytes]);
  }
  const auto ranges_read = [&] {
    uint64_t count = 0;
    for (const DeviceStats& device : engine().stats().devices) {
      for (const RouteStats& route : device.routes) count += route.reads;
    }
    return count;
  };
  const uint64_t before = ranges_read();
  ASSERT_TRUE(succeeds(model.read(requests)));
  EXPECT_TRUE(same_bytes(contents_of(memory), expected));
  EXPECT_EQ(ranges_read() - before, memory.device().is_gpu() ? 3U : 4U);
}

TEST_P(SafetensorsModel, ReadsASliceOfManyShortRuns) {
  const uint64_t rows = GetParam() == Target::simulated_gpu ? 300 : 66'000;
  const Bytes data = random_bytes(rows * 5, 1);
  const st::Model model = model_of(data, {rows, 5});
  const Memory memory = poisoned(rows * 2 + 1);
  const st::Request request{model.find("t"), memory.buffer(0, rows * 2), st::Slice{1, 2, 4}};
  ASSERT_TRUE(succeeds(model.read({&request, 1})));

  Bytes expected(rows * 2 + 1, kPoison);
  for (size_t i = 0; i < rows * 2; ++i) expected[i] = data[i / 2 * 5 + 2 + i % 2];
  EXPECT_TRUE(same_bytes(contents_of(memory), expected));
}

TEST_P(SafetensorsModel, SavesFromAndReadsIntoMemoryWithStrides) {
  const Bytes data = random_bytes(50, 1);
  const Memory source = memory_with(data);
  const st::Entry entry{"t", st::Dtype::u8, {5, 4}, source.buffer(0, 4), {{5, 10}}};
  ASSERT_TRUE(succeeds(st::save(engine(), scratch().folder() + "/", {&entry, 1})));

  const st::Model model = must(st::Model::open(engine(), scratch().path("model.safetensors")));
  const Memory memory = poisoned(35);
  const st::Request request{model.find("t"), memory.buffer(0, 2), st::Slice{1, 1, 3}, {{5, 7}}};
  ASSERT_TRUE(succeeds(model.read({&request, 1})));
  Bytes expected(35, kPoison);
  for (size_t row = 0; row < 5; ++row) std::copy_n(&data[row * 10 + 1], 2, &expected[row * 7]);
  EXPECT_TRUE(same_bytes(contents_of(memory), expected));
}

TEST_P(SafetensorsModel, ReadsMoreShardsThanMayBeOpenAndNeverAReplacedOne) {
  constexpr size_t kShards = 300;
  const Bytes data = random_bytes(kShards, 1);
  const auto write_shard = [&](size_t shard, const std::string& file) {
    const st::Entry entry{std::to_string(1000 + shard), st::Dtype::u8, {1}, {&data[shard], 1}};
    std::ofstream(scratch().path(file)) << must(st::lay_out({&entry, 1}, {})).header << static_cast<char>(data[shard]);
  };
  for (size_t shard = 0; shard < kShards; ++shard) write_shard(shard, std::to_string(1000 + shard) + ".safetensors");
  const Memory memory = poisoned(kShards);

  const DescriptorLimit few(256);
  const st::Model model = must(st::Model::open(engine(), scratch().folder()));
  std::vector<st::Request> requests;
  for (const st::Tensor& tensor : model.tensors()) requests.push_back({&tensor, memory.buffer(tensor.shard, 1)});
  ASSERT_TRUE(succeeds(model.read(requests)));
  EXPECT_TRUE(same_bytes(contents_of(memory), data));

  const std::string last = model.shards().back().path;
  write_shard(kShards - 1, "new");
  std::filesystem::last_write_time(scratch().path("new"), std::filesystem::last_write_time(last));
  std::filesystem::rename(scratch().path("new"), last);
  EXPECT_TRUE(fails(model.read(requests), Errc::truncated, "1299.safetensors was replaced"));
}

TEST_P(SafetensorsModel, ReadsNothingUnlessEveryRequestIsSound) {
  const st::Model model = model_of(random_bytes(8, 1), {8});
  const Memory memory = poisoned(8);
  const st::Tensor foreign = *model.find("t");
  for (const st::Request& unsound : {st::Request{nullptr, memory.buffer()}, st::Request{&foreign, memory.buffer()},
                                     st::Request{model.find("t"), memory.buffer(0, 7)}}) {
    const std::vector<st::Request> requests = {{model.find("t"), memory.buffer()}, unsound};
    EXPECT_TRUE(fails(model.read(requests), Errc::invalid_argument));
  }
  EXPECT_TRUE(same_bytes(contents_of(memory), Bytes(8, kPoison)));
}

TEST_P(SafetensorsModel, NeverGivesPartOfATensor) {
  const st::Model model = model_of(random_bytes(8, 1), {8});
  std::filesystem::resize_file(model.shards()[0].path, model.find("t")->offset + 7);
  const Memory memory = poisoned(8);
  const st::Request request{model.find("t"), memory.buffer()};
  EXPECT_TRUE(fails(model.read({&request, 1}, {.at_end = AtEnd::stop}), Errc::end_of_file));
}

TEST_P(SafetensorsModel, NeverMixesTwoVersionsOfAFile) {
  const Bytes data = random_bytes(8, 1);
  const st::Model model = model_of(data, {8});
  const Memory memory = poisoned(8);
  const st::Request request{model.find("t"), memory.buffer()};
  std::filesystem::rename(model.shards()[0].path, scratch().path("old"));
  model_of(random_bytes(8, 2), {8});
  ASSERT_TRUE(succeeds(model.read({&request, 1})));
  EXPECT_TRUE(same_bytes(contents_of(memory), data));

  std::fstream(scratch().path("old")).seekp(-1, std::ios::end).put('x');
  EXPECT_TRUE(fails(model.read({&request, 1}), Errc::truncated, "model.safetensors changed"));
}

TEST_P(SafetensorsModel, RefusesBuffersThatOverlap) {
  const st::Model model = model_of(random_bytes(8, 1), {8});
  const Memory memory = poisoned(16);
  const auto read_at = [&](size_t first, size_t second) {
    return model.read(std::vector<st::Request>{{model.find("t"), memory.buffer(first, 8)},
                                               {model.find("t"), memory.buffer(second, 8)}});
  };
  EXPECT_TRUE(fails(read_at(0, 0), Errc::invalid_argument, "overlap"));
  EXPECT_TRUE(fails(read_at(7, 0), Errc::invalid_argument, "overlap"));
  EXPECT_TRUE(same_bytes(contents_of(memory), Bytes(16, kPoison)));
  EXPECT_TRUE(succeeds(read_at(8, 0)));
}

TEST_P(SafetensorsModel, AMistypedLinkKeepsItsSecret) {
  const std::string link = "htps://store/a?Signature=secret";
  EXPECT_TRUE(fails(st::Model::open(engine(), link), Errc::invalid_argument, "cannot use htps://store/a: "));
  EXPECT_TRUE(fails(st::save(engine(), link, {}), Errc::invalid_argument, "cannot use htps://store/a: "));
}

TEST_P(SafetensorsModel, RefusesToSaveWhatNoReaderWouldTake) {
  const Memory memory = poisoned(8);
  const auto save = [&](const std::vector<st::Entry>& entries) {
    return st::save(engine(), scratch().path("a"), entries);
  };
  const st::Entry sound{"a", st::Dtype::f32, {2}, memory.buffer()};
  EXPECT_TRUE(fails(save({sound, sound}), Errc::invalid_argument, "twice"));
  EXPECT_TRUE(fails(save({{"a", st::Dtype::f32, {3}, memory.buffer()}}), Errc::invalid_argument, "takes 12 bytes"));
  EXPECT_TRUE(fails(save({{"\xFF", st::Dtype::f32, {2}, memory.buffer()}}), Errc::invalid_argument, "UTF-8"));
  EXPECT_TRUE(std::filesystem::is_empty(scratch().folder()));
}

}  // namespace
}  // namespace headrace::test
