// Reads are held to the checksum that the store keeps.

#include <random>

#include "s3/client/crc_combiner.hpp"
#include "s3/object_fixture.hpp"
#include "support/packed.hpp"
#include "support/sim_gpu.hpp"

namespace headrace::test {
namespace {

using Checksums = FakeStore::Checksums;

testing::AssertionResult mismatches(const Result<s3::Receipt>& outcome) {
  if (!outcome && is_checksum_mismatch(outcome.error())) return testing::AssertionSuccess();
  return testing::AssertionFailure() << (outcome ? "it succeeded" : outcome.error().message);
}

class ChecksumTest : public ObjectTest {
 protected:
  s3::Object uploaded(size_t size_bytes) {
    EXPECT_TRUE(write_and_compare(size_bytes).verified());
    return must(client().open(kUrl));
  }

  s3::Object damaged_at(size_t offset) {
    change([&] { store.objects["key"][offset] ^= 4; });
    return must(client().open(kUrl));
  }

  Result<s3::Receipt> read(const File& object, uint64_t offset, uint64_t end) {
    return engine().read(object, offset, poisoned(end - offset).buffer());
  }
  Result<s3::Receipt> read(const s3::Object& object) { return read(object, 0, object.size()); }
};

class VerifiedReads : public ChecksumTest {};
ON_EVERY_TARGET(VerifiedReads);

TEST_P(VerifiedReads, DamageAtRestFailsOnEveryRoute) {
  for (const Tokens tokens : {Tokens::taken, Tokens::refused}) {
    change([&] { store.tokens = tokens; });
    new_client();
    EXPECT_TRUE(read_and_compare(uploaded(kThreeParts)).verified());
    change([&] { EXPECT_EQ(store.descriptions["key"].checksum.find('-'), std::string::npos); });
    EXPECT_TRUE(mismatches(read(damaged_at(7 * kMiB))));
  }
}

TEST_P(VerifiedReads, DamageOnTheWayIsReadAgain) {
  wishes.rdma = s3::RdmaPolicy::off;
  const s3::Object object = uploaded(3 * kMiB);
  on_reply([count = 0](const Asked&, Reply& reply) mutable {
    if (count++ == 1) reply.body[100] ^= 1;
  });
  const Memory memory = poisoned(object.size());
  std::atomic<uint64_t> told_bytes = 0;
  const s3::Receipt receipt =
      must(client().read(object, 0, memory.buffer(), {.on_progress = [&](uint64_t bytes) { told_bytes += bytes; }}));
  EXPECT_TRUE(same_bytes(contents_of(memory), sample(object.size())));
  EXPECT_TRUE(receipt.verified());
  EXPECT_EQ(receipt.retries(), 1);
  EXPECT_EQ(told_bytes, object.size());
}

// On a GPU, what came by token is summed where it lies.
TEST_P(VerifiedReads, EveryCrcIsComputedOfBytesThatCameByToken) {
  change([&] { store.tokens = Tokens::taken; });
  for (const s3::Checksum kind : {s3::Checksum::crc32, s3::Checksum::crc32c, s3::Checksum::crc64nvme}) {
    wishes.checksum = kind;
    new_client();
    const s3::Object object = uploaded(kMiB + 13);
    const Memory memory = poisoned(object.size() + 3);
    const Receipt receipt = must(engine().read(object, 0, memory.buffer(3, object.size()), {.checksum = true}));
    EXPECT_TRUE(receipt.verified() && receipt.route() == Route::tcp);
    EXPECT_EQ(receipt.crc32(), crc32_of(sample(object.size())));
    EXPECT_TRUE(mismatches(read(damaged_at(kMiB + 12))));
  }
  if (GetParam() == Target::simulated_gpu) {
    EXPECT_GT(static_cast<SimGpu&>(gpu()).sim().counts().codec_kernels, 0U);
  }
}

TEST_P(VerifiedReads, PackedTilesAreDecodedAndVerifiedOnEveryRoute) {
  machine().geometry.longest_kernel_delay = std::chrono::seconds(10);
  const Bytes original = like_weights(Element::bf16, 7 * kMiB, 1);
  const Packed packed = pack_on_host(original, Element::bf16);
  for (const auto& [tokens, route] : {std::pair(Tokens::taken, Route::tcp), {Tokens::refused, Route::http}}) {
    change([&] {
      store.tokens = tokens;
      store.objects["key"] = text_of(packed.tiles);
    });
    new_client();
    const Memory memory = poisoned(original.size());
    const Receipt receipt = must(engine().read(packed.view_of(must(client().open(kUrl)), 0), 0, memory.buffer()));
    EXPECT_TRUE(same_bytes(contents_of(memory), original));
    EXPECT_TRUE(receipt.verified() && receipt.route() == route);
    EXPECT_TRUE(receipt.detail(receipt.reason())
                    .starts_with(device().is_gpu() ? "unpacked on the GPU" : "unpacked on the CPU"));
    EXPECT_TRUE(mismatches(read(packed.view_of(damaged_at(kMiB), 0), 0, 2 * kMiB)));
  }
}

TEST_P(VerifiedReads, ABodyThatIsResumedCountsEachByteOnce) {
  wishes.rdma = s3::RdmaPolicy::off;
  const s3::Object object = uploaded(3 * kMiB);
  on_reply([](const Asked&, Reply& reply) { reply.cut_at = 700'001; });
  EXPECT_TRUE(read_and_compare(object).verified());
}

TEST_P(VerifiedReads, HashesAreVerifiedToo) {
  wishes.checksum = s3::Checksum::sha1;
  for (const size_t size_bytes : {size_t{1000}, 5 * kMiB + 1}) {
    EXPECT_TRUE(read_and_compare(uploaded(size_bytes)).verified());
    EXPECT_TRUE(mismatches(read(damaged_at(size_bytes - 1))));
  }
}

class StoredChecksums : public ChecksumTest {};
ON_ONE_TARGET(StoredChecksums, Target::host);

TEST_P(StoredChecksums, EveryCrcIsVerifiedWholeOrComposite) {
  wishes.rdma = s3::RdmaPolicy::off;
  for (const s3::Checksum checksum : {s3::Checksum::crc32, s3::Checksum::crc32c, s3::Checksum::crc64nvme}) {
    for (const Checksums kind : {Checksums::kept, Checksums::only_composite}) {
      change([&] { store.checksums = kind; });
      wishes.checksum = checksum;
      new_client();
      EXPECT_TRUE(read_and_compare(uploaded(kThreeParts)).verified());
      EXPECT_TRUE(mismatches(read(damaged_at(5 * kMiB))));
    }
  }
}

TEST_P(StoredChecksums, AnEmptyObjectIsVerified) { EXPECT_TRUE(must(client().read(uploaded(0), 0, {})).verified()); }

TEST_P(StoredChecksums, RangesCountOnlyIfTheyMakeUpTheWhole) {
  uploaded(1000);
  const s3::Object object = damaged_at(500);
  const Memory memory = poisoned(2000);
  std::vector<ReadRange> ranges = {{object, 300, memory.buffer(0, 700)}, {object, 100, memory.buffer(700, 100)}};
  for (const Result<Receipt>& outcome : client().read(ranges)) EXPECT_FALSE(must(outcome).verified());
  ranges.push_back({object, 0, memory.buffer(1000, 1000)});
  for (const Result<Receipt>& outcome : client().read(ranges)) EXPECT_TRUE(mismatches(outcome));
  ranges.back().buffer.size = 100;
  for (const Result<Receipt>& outcome : client().read(ranges)) EXPECT_TRUE(mismatches(outcome));
}

TEST_P(StoredChecksums, AHeaderAndThenTheRestAreVerifiedAcrossCalls) {
  for (const size_t place : {size_t{10}, 20 * kKiB, 150 * kKiB, 300 * kKiB - 1}) {
    for (const bool is_damaged : {false, true}) {
      uploaded(300 * kKiB);
      if (is_damaged) damaged_at(place);
      const File object = must(client().backend()->open(kUrl, {.verify_across_calls = true}, {}));
      EXPECT_FALSE(must(read(object, 0, 64 * kKiB)).verified());
      EXPECT_FALSE(must(read(object, 200 * kKiB, 300 * kKiB)).verified());
      const Result<s3::Receipt> last = read(object, 88, 200 * kKiB);
      EXPECT_TRUE(is_damaged ? bool(mismatches(last)) : must(last).verified()) << place;
    }
  }
}

TEST_P(StoredChecksums, AcrossCallsAGapNeitherHidesDamageNorVouchesForBytes) {
  const Memory memory = poisoned(3000);
  const auto read_thirds = [&](const File& object, std::initializer_list<size_t> thirds) {
    std::vector<ReadRange> ranges;
    for (const size_t third : thirds) ranges.push_back({object, third * 1000, memory.buffer(third * 1000, 1000)});
    return total_of(engine().read(ranges));
  };
  const auto open = [&] { return must(client().backend()->open(kUrl, {.verify_across_calls = true}, {})); };
  uploaded(3000);
  on_reply([count = 0](const Asked& asked, Reply& reply) mutable {
    if (asked.method == "GET" && count++ == 0) reply.body[5] ^= 1;
  });
  const File damaged_on_the_way = open();
  EXPECT_FALSE(must(read_thirds(damaged_on_the_way, {1})).verified());
  EXPECT_TRUE(mismatches(read_thirds(damaged_on_the_way, {0, 2})));

  damaged_at(2500);
  const File damaged_at_rest = open();
  EXPECT_FALSE(must(read_thirds(damaged_at_rest, {0, 2})).verified());
  EXPECT_TRUE(mismatches(read_thirds(damaged_at_rest, {1})));
}

TEST_P(StoredChecksums, AShortRangeAtARequestsStartDoesNotHideTheWhole) {
  uploaded(6 * kMiB);
  const s3::Object object = damaged_at(5);
  const Memory memory = poisoned(6 * kMiB + 100);
  for (const size_t offset : {2 * kMiB, 3 * kMiB}) {
    const std::vector<ReadRange> ranges = {{object, offset, memory.buffer(6 * kMiB, 100)},
                                           {object, 0, memory.buffer(0, 6 * kMiB)}};
    EXPECT_TRUE(mismatches(client().read(ranges).back())) << offset;
  }
}

TEST_P(StoredChecksums, WhatCannotBeVerifiedStillReads) {
  EXPECT_FALSE(read_and_compare(stored(1000)).verified());

  // Four parts of uneven sizes, which the first one's size makes look even.
  change([&] { store.checksums = Checksums::only_composite; });
  uploaded(kThreeParts);
  change([&] {
    store.descriptions["key"].part_sizes = {3 * kMiB, 2 * kMiB, 4 * kMiB, kMiB + 17};
    store.descriptions["key"].checksum = "AAAAAA==-4";
  });
  EXPECT_FALSE(read_and_compare(must(client().open(kUrl))).verified());

  for (const char* refused : {"partNumber", ""}) {
    uploaded(kThreeParts);
    on_reply([&](const Asked& asked, Reply& reply) {
      if (asked.method == "HEAD" && (*refused == '\0' || asked.query.contains(refused))) reply = {501};
    });
    EXPECT_FALSE(read_and_compare(must(client().open(kUrl))).verified()) << refused;
  }

  change([&] { store.checksums = Checksums::ignored; });
  EXPECT_FALSE(write_and_compare(1000).verified());
  EXPECT_FALSE(write_and_compare(kThreeParts).verified());
}

TEST_P(StoredChecksums, ABusyStoreDoesNotCostTheChecksum) {
  uploaded(1000);
  on_reply([count = 0](const Asked& asked, Reply& reply) mutable {
    if (asked.method == "HEAD" && count++ < 3) reply = {503};
  });
  EXPECT_TRUE(read_and_compare(must(client().open(kUrl))).verified());
}

TEST(CrcCombiner, TheLatestReadingOfEveryByteDecides) {
  using namespace s3::protocol;
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 100; ++round) {
    const Bytes bytes = random_bytes(1 + random() % 3000, round);
    const Algorithm algorithm = kChecksumAlgorithms.at(round % 3);
    const s3::PartPlan parts{bytes.size(), 1 + random() % bytes.size()};
    std::string digests;
    for (size_t part = 0; part < parts.count(); ++part) {
      digests += digest_of(algorithm, text_of(slice(bytes, part * parts.part_bytes, parts.size_of(part))));
    }
    const s3::StoredChecksum checksum{algorithm, digest_of(algorithm, digests), parts.count(), parts};
    s3::CrcCombiner combiner(checksum);
    const auto add = [&](const Bytes& from, size_t offset, size_t end) {
      s3::ExtentBuilder builder(checksum, offset, {{StorageRequest::Span{offset, end - offset}}});
      builder.append(std::span(from).subspan(offset, end - offset));
      return combiner.add({builder.extents().begin(), builder.extents().end()});
    };

    Bytes flipped = bytes;
    const size_t place = random() % bytes.size();
    flipped[place] ^= std::byte{1};
    add(flipped, random() % (place + 1), place + 1);
    std::vector<std::pair<size_t, size_t>> pieces;
    for (size_t offset = 0; offset < bytes.size(); offset = pieces.back().second) {
      pieces.emplace_back(offset, std::min(bytes.size(), offset + 1 + random() % 400));
    }
    std::ranges::shuffle(pieces, random);
    s3::Comparison last{};
    for (const auto& [offset, end] : pieces) last = add(bytes, offset, end);
    ASSERT_EQ(last, s3::Comparison::match) << round;
    const auto [offset, end] =
        *std::ranges::find_if(pieces, [&](auto p) { return p.first <= place && place < p.second; });
    ASSERT_EQ(add(flipped, offset, end), s3::Comparison::mismatch) << round;
    ASSERT_EQ(add(bytes, offset, end), s3::Comparison::match) << round;
  }
}

}  // namespace
}  // namespace headrace::test
