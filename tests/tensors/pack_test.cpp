#include <filesystem>
#include <fstream>
#include <random>

#include "s3/object_fixture.hpp"
#include "support/descriptor_limit.hpp"
#include "tensors/format.hpp"
#include "tensors/packed_file.hpp"
#include "tensors/sections.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);  // NOLINT(readability-identifier-naming)

namespace headrace::test {
namespace {

namespace st = safetensors;

struct TensorKind {
  st::Dtype dtype = st::Dtype::u8;
  uint64_t size_bytes = 0;
};

/// The header of a file that has these tensors in this order, named "0", "1" and so on.
std::string header_for(std::span<const TensorKind> kinds) {
  std::string json;
  uint64_t end = 0;
  for (size_t index = 0; const auto& [dtype, size_bytes] : kinds) {
    json += (index == 0 ? "\"" : ",\"") + std::to_string(index) + R"(":{"dtype":")" + std::string(to_string(dtype)) +
            R"(","shape":[)" + std::to_string(size_bytes * 8 / bits_of(dtype)) + R"(],"data_offsets":[)" +
            std::to_string(end) + ',' + std::to_string(end + size_bytes) + "]}";
    end += size_bytes;
    ++index;
  }
  return st::u64_bytes(json.size() + 2) + '{' + json + '}';
}

/// With `like_weights`, each value has one of a few exponents. The golden file is of these bytes.
Bytes file_of(std::span<const TensorKind> kinds, bool like_weights = true) {
  const std::string header = header_for(kinds);
  Bytes file(std::as_bytes(std::span(header)).begin(), std::as_bytes(std::span(header)).end());
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): it must repeat.
  for (const auto& [dtype, size_bytes] : kinds) {
    const uint64_t item_bytes = bits_of(dtype) / 8;
    const unsigned kept_bits = item_bytes == 1 || dtype == st::Dtype::f16 ? 0x8f : 0x81;
    for (uint64_t at = 1; at <= size_bytes; ++at) {
      const auto byte = static_cast<uint8_t>(random() >> 8);
      const bool has_exponent = like_weights && at % item_bytes == 0;
      file.push_back(static_cast<std::byte>(has_exponent ? (byte & kept_bits) | 0x30 : byte));
    }
  }
  return file;
}

constexpr auto kEveryElement = std::to_array<TensorKind>({{st::Dtype::u8, 3},
                                                          {st::Dtype::bf16, 2 * kTileBytes + 202},
                                                          {st::Dtype::bf16, 0},
                                                          {st::Dtype::f16, kTileBytes},
                                                          {st::Dtype::f32, kTileBytes + 4},
                                                          {st::Dtype::i64, 40},
                                                          {st::Dtype::f8_e4m3, kTileBytes + 1},
                                                          {st::Dtype::f8_e5m2, kTileBytes}});

using SectionList = std::vector<std::pair<uint64_t, Element>>;

SectionList list_of(std::span<const Section> sections) {
  SectionList list;
  for (const Section& section : sections) list.emplace_back(section.size_bytes, section.element);
  return list;
}

TEST(SafetensorsSections, LargeFloatsBeginTheirOwnAndAllElseIsJoined) {
  using enum st::Dtype;
  const std::vector<TensorKind> kinds = {
      {bf16, 2}, {u8, 50'000}, {bf16, 16'384}, {bf16, 20'000}, {f32, 9000},
      {f16, 0},  {f32, 9000},  {f16, 9000},    {bf16, 9000},   {f8_e5m2fnuz, 16'384}};
  const std::string start = header_for(kinds);
  const uint64_t file_bytes = start.size() + 138'770;
  EXPECT_EQ(list_of(st::sections_of(must(st::parse_header(start, file_bytes)), file_bytes)),
            (SectionList{{start.size() + 50'002, Element::opaque},
                         {16'384, Element::bf16},
                         {20'000, Element::bf16},
                         {18'000, Element::f32},
                         {18'000, Element::opaque},
                         {16'384, Element::f8_e5m2}}));
}

TEST(SafetensorsSections, WindowsEndBetweenTiles) {
  const std::vector<Section> sections = {{100}, {3 * kTileBytes + 2, Element::bf16}, {kTileBytes}};
  const std::vector<st::Window> windows = st::windows_of(sections, 2 * kTileBytes + 50);
  ASSERT_EQ(windows.size(), 3U);
  EXPECT_EQ(list_of(windows[0].sections), (SectionList{{100, Element::opaque}, {kTileBytes, Element::bf16}}));
  EXPECT_EQ(list_of(windows[1].sections), (SectionList{{2 * kTileBytes + 2, Element::bf16}}));
  EXPECT_EQ(windows[2].offset, 3 * kTileBytes + 102);
}

class SafetensorsPack : public ObjectTest {
 protected:
  std::string path(const std::string& name) const { return scratch().path(name); }

  Result<st::PackReceipt> pack(const std::string& source, const std::string& destination, uint64_t window_bytes = kMiB,
                               const Options& options = {}) {
    return st::pack(engine(), source, destination, {device(), window_bytes}, options, client().backend());
  }

  Bytes pack_bytes(const Bytes& original, uint64_t window_bytes = kMiB) {
    must(pack(scratch().put("plain", original), path("packed"), window_bytes));
    return contents_of(path("packed"));
  }

  Bytes unpack_bytes(const std::string& source, uint64_t window_bytes = kMiB) {
    must(st::unpack(engine(), source, path("back"), {device(), window_bytes}, {}, client().backend()));
    return contents_of(path("back"));
  }

  /// Every tensor, end to end.
  Result<Bytes> load(const Result<st::Model>& model) {
    if (!model) return model.error();
    uint64_t size_bytes = 0;
    for (const st::Tensor& tensor : model->tensors()) size_bytes += tensor.size_bytes;
    const Memory memory = poisoned(size_bytes);
    std::vector<st::Request> requests;
    for (uint64_t offset = 0; const st::Tensor& tensor : model->tensors()) {
      requests.push_back({&tensor, memory.buffer(offset, tensor.size_bytes)});
      offset += tensor.size_bytes;
    }
    if (Status read = model->read(requests); !read) return read.error();
    return contents_of(memory);
  }

  static Bytes data_of(const Bytes& file) {
    const uint64_t offset = st::kLengthBytes + st::read_u64(text_of(slice(file, 0, st::kLengthBytes)));
    return slice(file, offset, file.size() - offset);
  }

  static std::string golden() { return HEADRACE_TENSORS_GOLDEN "/packed-v1.safetensors"; }
};
ON_EVERY_TARGET(SafetensorsPack);

// Files that were once written must stay readable, so the golden file is never replaced. A new version gets another.
TEST_P(SafetensorsPack, ReadsTheGoldenFile) {
  const Bytes original = file_of(kEveryElement);
  const Result<st::Model> model = st::Model::open(engine(), golden());
  EXPECT_TRUE(must(model).shards()[0].is_packed);
  EXPECT_TRUE(same_bytes(must(load(model)), data_of(original)));
  for (const uint64_t window_bytes : {kTileBytes + 1, kMiB}) {
    EXPECT_TRUE(same_bytes(unpack_bytes(golden(), window_bytes), original));
  }
}

TEST_P(SafetensorsPack, EveryDeviceAndWindowGivesTheGoldenFile) {
  for (const uint64_t window_bytes : {kTileBytes, 2 * kTileBytes + 1000, kMiB}) {
    EXPECT_TRUE(same_bytes(pack_bytes(file_of(kEveryElement), window_bytes), contents_of(golden()))) << window_bytes;
  }
  EXPECT_TRUE(fails(pack(path("plain"), path("packed"), kTileBytes - 1), Errc::invalid_argument, "one tile"));
}

TEST_P(SafetensorsPack, PacksInPlaceAndTwiceAndAFileWithNoTensor) {
  for (const Bytes& original : {file_of(kEveryElement), file_of({})}) {
    const Bytes once = pack_bytes(original);
    uint64_t told_bytes = 0;
    const Options options{.on_progress = [&](uint64_t bytes) { told_bytes += bytes; }};
    const st::PackReceipt receipt = must(pack(path("packed"), path("packed"), kTileBytes, options));
    EXPECT_TRUE(same_bytes(contents_of(path("packed")), once));
    EXPECT_EQ((std::vector{receipt.source_bytes, receipt.written_bytes, told_bytes, receipt.original_bytes}),
              (std::vector{once.size(), once.size(), once.size(), original.size()}));
    EXPECT_TRUE(same_bytes(unpack_bytes(path("packed")), original));
  }
}

TEST_P(SafetensorsPack, WhatDoesNotShrinkHardlyGrows) {
  // The worst: each tensor of floats spills into a second tile, and a tiny one follows in a section of its own.
  std::vector<TensorKind> kinds;
  for (int pair = 0; pair < 40; ++pair)
    kinds.insert(kinds.end(), {{st::Dtype::f8_e4m3, kTileBytes + 1}, {st::Dtype::u8, 1}});
  const Bytes original = file_of(kinds, /*like_weights=*/false);
  EXPECT_LT(pack_bytes(original).size(), original.size() + original.size() / 200);
}

TEST_P(SafetensorsPack, NoByteCanChangeUnseen) {
  const Bytes sound = contents_of(golden());
  const uint64_t tiles_end =
      st::kPreambleBytes + st::read_u64(text_of(slice(sound, sound.size() - st::kFooterBytes, 8)));
  // All of the container, and a sample of the tiles: tests/codec has the rest.
  for (size_t at = 0; at < sound.size(); ++at) {
    if (at > st::kPreambleBytes && at < tiles_end && at % 3001 != 0) continue;
    Bytes damaged = sound;
    damaged[at] ^= std::byte{1} << (at % 8);
    const std::string name = scratch().put("damaged", damaged);
    std::filesystem::last_write_time(name, {});  // Opening a file that has only just been written takes a moment.
    const Result<Bytes> loaded = load(st::Model::open(engine(), name));
    ASSERT_FALSE(loaded) << at;
    EXPECT_EQ(loaded.error().system_error, EBADMSG) << at << ": " << loaded.error().message;
  }
}

TEST_P(SafetensorsPack, NamesWhatIsWrongWithAContainer) {
  const std::string sound = text_of(contents_of(golden()));
  const auto open = [&](const std::string& bytes) { return st::Model::open(engine(), scratch().put_text("a", bytes)); };
  for (const size_t kept : {size_t{8}, size_t{16}, size_t{39}, sound.size() - 1}) {
    EXPECT_TRUE(fails(open(sound.substr(0, kept)), Errc::invalid_argument, "cut short"));
  }
  const std::string later = sound.substr(0, 8) + st::u64_bytes(0xfffffffd'00000002) + "anything";
  EXPECT_TRUE(fails(open(later), Errc::unsupported, "version 2 of the format"));

  const std::string huge = st::u64_bytes(0) + st::u64_bytes(8 * kGiB) + std::string(st::kPackedMagic);
  EXPECT_TRUE(fails(st::parse_footer(huge, 8 * kGiB + 40), Errc::invalid_argument, "the limit is"));
}

TEST_P(SafetensorsPack, AChangedFileIsNotCalledDamagedEvenIfItWasClosed) {
  constexpr size_t kShards = 20;
  for (size_t shard = 0; shard < kShards; ++shard) {
    const Bytes data = random_bytes(100, shard);
    const st::Entry entry{std::to_string(shard), st::Dtype::u8, {data.size()}, {data.data(), data.size()}};
    scratch().put_text("plain", must(st::lay_out({&entry, 1}, {})).header + text_of(data));
    must(pack(path("plain"), path(std::to_string(100 + shard) + ".safetensors")));
  }
  std::optional<DescriptorLimit> few(4 * (kShards - 1));
  const Result<st::Model> model = st::Model::open(engine(), scratch().folder());
  few.reset();

  EXPECT_TRUE(same_bytes(slice(must(load(model)), (kShards - 1) * 100, 100), random_bytes(100, kShards - 1)));
  std::fstream(path("119.safetensors")).seekp(-30, std::ios::end).write("changed", 7);
  EXPECT_TRUE(fails(load(model), Errc::truncated, "119.safetensors changed"));
  const Result<st::Model> open = st::Model::open(engine(), path("100.safetensors"));
  std::fstream(path("100.safetensors")).seekp(st::kPreambleBytes).write("changed", 7);
  EXPECT_TRUE(fails(load(open), Errc::truncated, "100.safetensors changed"));
}

TEST_P(SafetensorsPack, AStopOrAChangeOfTheSourceLeavesTheOldDestination) {
  const std::string plain = scratch().put("plain", file_of(kEveryElement));
  const std::string old = scratch().put_text("old", "old");
  std::stop_source stop;
  const Options stopping{.stop = stop.get_token(), .on_progress = [&](uint64_t) { stop.request_stop(); }};
  const Options changing{.on_progress = [&](uint64_t) { std::ofstream(plain, std::ios::app).put(' '); }};
  EXPECT_TRUE(fails(pack(plain, old, kMiB, stopping), Errc::cancelled));
  EXPECT_TRUE(fails(pack(plain, old, kMiB, changing), Errc::truncated, "plain changed"));
  EXPECT_EQ(text_of(contents_of(old)), "old");
}

TEST_P(SafetensorsPack, AnObjectGetsTheSameBytesInOneRequestOrInParts) {
  wishes.rdma = s3::RdmaPolicy::off;
  wishes.connections = 2;
  const std::string header = header_for({{{st::Dtype::u8, kThreeParts}}});
  Bytes large = sample(kThreeParts);
  large.insert(large.begin(), std::as_bytes(std::span(header)).begin(), std::as_bytes(std::span(header)).end());
  for (const Bytes& original : {file_of(kEveryElement), large}) {
    const std::string packed = text_of(pack_bytes(original, 3 * kMiB));
    must(pack(path("plain"), kUrl, 3 * kMiB));
    change([&] { EXPECT_TRUE(store.objects["key"] == packed && store.uploads.empty()); });
    EXPECT_TRUE(same_bytes(must(load(st::Model::open(engine(), kUrl, {}, client().backend()))), data_of(original)));
    must(st::unpack(engine(), kUrl, "s3://b/back", {device(), 3 * kMiB}, {}, client().backend()));
    change([&] { EXPECT_TRUE(store.objects["back"] == text_of(original)); });
  }
}

// The fuzzer's function aborts if anything unsafe is accepted.
TEST(SafetensorsFuzz, MutationsOfAContainerAreRefusedOrSafe) {
  const std::string file = text_of(contents_of(HEADRACE_TENSORS_GOLDEN "/packed-v1.safetensors"));
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): it must repeat.
  for (int round = 0; round < 1000; ++round) {
    std::string text = round % 8 == 0 ? file.substr(0, 8 + random() % 64) : file;
    const size_t at = round % 4 == 0 ? random() % std::min<size_t>(text.size(), 24) : text.size() - 1 - random() % 200;
    text.replace(at, random() % 3, random() % 3, static_cast<char>(random()));
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(text.data()), text.size());
  }
}

}  // namespace
}  // namespace headrace::test
