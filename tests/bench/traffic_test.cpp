#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>

#include "bench/traffic/caller.hpp"
#include "bench/traffic/drive.hpp"
#include "bench/traffic/verifier.hpp"
#include "bench/traffic/walk.hpp"

namespace headrace::bench {
namespace {

std::vector<Piece> one_pass(const Traffic& traffic, const Share& share) {
  std::vector<Piece> pieces;
  Walk walk(traffic, share.strips, false);
  while (const auto piece = walk.next()) pieces.push_back(*piece);
  return pieces;
}

TEST(Walk, ASequentialPassCoversEachFileExactlyOnce) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int i = 0; i < 300; ++i) {
    const uint64_t least = 1 + random() % 50;
    const Traffic traffic{.transfer = i % 2 == 0 ? Transfer::batch : Transfer::blocking,
                          .request = {least, least + random() % 50, 1 + random() % 9}};
    Job job{.target = std::string("d"), .is_folder = i % 3 == 0, .width = static_cast<unsigned>(1 + random() % 7)};
    job.files = job.is_folder ? job.width : 1;
    job.offset_bytes = random() % 100;
    job.size_bytes = least_size_bytes(traffic, job) + random() % 500;

    std::map<std::string, std::vector<int>> visits;
    for (const Share& share : share_out(traffic, job)) {
      for (const Piece& piece : one_pass(traffic, share)) {
        std::vector<int>& counts = visits[share.paths[piece.file]];
        counts.resize(job.size_bytes);
        for (size_t byte = 0; byte < piece.bytes; ++byte) ++counts.at(piece.file_offset + byte - job.offset_bytes);
      }
    }
    ASSERT_EQ(visits.size(), job.files) << i;
    for (const auto& [path, counts] : visits) ASSERT_EQ(std::ranges::count(counts, 1), job.size_bytes) << i;
  }
}

TEST(Caller, CountsTheHostMemoryThatItsBufferReallyTakes) {
  const SizeRange request{64 * kKiB, 64 * kKiB};
  Job job{.width = 3, .size_bytes = kGiB};
  EXPECT_EQ(Caller::host_bytes({.request = request, .has_gpu = true}, job), 0U);
  EXPECT_EQ(Caller::host_bytes({.request = request}, job), 64 * kKiB);
  EXPECT_EQ(Caller::host_bytes({.transfer = Transfer::cpu_only, .request = request, .has_gpu = true}, job), 64 * kKiB);
  EXPECT_EQ(Caller::host_bytes({.transfer = Transfer::batch, .request = request}, job), 192 * kKiB);
  EXPECT_EQ(Caller::host_bytes({.transfer = Transfer::cpu_gpu, .request = request, .has_gpu = true}, job), 64 * kKiB);
  EXPECT_EQ(Caller::host_bytes({.transfer = Transfer::cpu_async_gpu, .request = request}, job), 192 * kKiB);
  job.memory = MemoryKind::pinned;
  EXPECT_EQ(Caller::host_bytes({.request = request, .has_gpu = true}, job), 64 * kKiB);
  job.memory = MemoryKind::mapped;
  EXPECT_EQ(Caller::host_bytes({.request = request}, job), 2 * kMiB);
}

TEST(Walk, SizesStepThroughTheirRange) {
  std::vector<size_t> sizes;
  for (const Piece& piece : one_pass({.request = {2, 7, 2}}, {.strips = {{0, 0, 15}}})) sizes.push_back(piece.bytes);
  EXPECT_EQ(sizes, (std::vector<size_t>{2, 4, 6, 2, 1}));
}

TEST(Walk, RandomOffsetsFollowTheSeedAndTheAlignment) {
  const auto offsets = [](const Traffic& traffic) {
    std::set<uint64_t> all;
    for (const Piece& piece : one_pass(traffic, {.strips = {{0, 0, kMiB}}})) all.insert(piece.file_offset);
    return all;
  };
  Traffic traffic{.random = true, .request = {4096, 4096}};
  const std::set first = offsets(traffic);
  EXPECT_EQ(offsets(traffic), first);
  traffic.seed = 1;
  EXPECT_NE(offsets(traffic), first);

  const auto is_aligned = [](uint64_t offset) { return offset % (64 * kKiB) == 0; };
  traffic.alignment_bytes = 64 * kKiB;
  EXPECT_EQ(offsets(traffic).size(), 16);
  EXPECT_TRUE(std::ranges::all_of(offsets(traffic), is_aligned));
  traffic.unaligned = true;
  EXPECT_TRUE(std::ranges::any_of(offsets(traffic), [](uint64_t offset) { return offset % 2 == 1; }));
}

TEST(Tally, PercentilesAreWithinOnePercentAtEveryScale) {
  for (const uint64_t unit_ns : {1ULL, 37ULL, 1000ULL, 999'999'937ULL}) {
    Tally odd;
    Tally all;
    for (uint64_t i = 1; i <= 1000; ++i) (i % 2 == 1 ? odd : all).add(1, 10, i * unit_ns);
    all.add(odd);
    const double longest = static_cast<double>(unit_ns);
    for (const double share : {0.01, 0.5, 0.9, 0.99}) {
      EXPECT_NEAR(all.percentile_microseconds(share), share * longest, share * longest / 100);
    }
    EXPECT_DOUBLE_EQ(all.percentile_microseconds(1), longest);
    EXPECT_DOUBLE_EQ(all.mean_microseconds(), 0.5005 * longest);
    EXPECT_EQ(all.bytes(), 10000);
  }
}

TEST(Tally, KeepsTheSlowestAndTheFastestThread) {
  Tally job;
  for (const uint64_t nanoseconds : {3000, 1000, 8000}) {
    Tally thread;
    thread.add(2, 2 * nanoseconds, nanoseconds, nanoseconds / 4);
    thread.end_at(2);
    job.add(thread);
  }
  const auto both = [](const Extremes& extremes) { return std::pair(extremes.least, extremes.greatest); };
  EXPECT_EQ(both(job.thread_bytes_per_second()), std::pair(1000.0, 8000.0));
  EXPECT_EQ(both(job.thread_mean_microseconds()), std::pair(1.0, 8.0));
  EXPECT_EQ(job.mean_submitting_microseconds(), 1);
}

std::vector<std::byte> written_by(unsigned job, uint64_t offset, size_t size) {
  Verifier verifier;
  const std::span bytes = verifier.expected({.job = job}, offset, size);
  return {bytes.begin(), bytes.end()};
}

TEST(Verifier, FindsOneFlippedBitAtAnyOffsetAndAlignment) {
  for (const Contents& contents : {Contents{}, Contents{.job = 0}, Contents{.job = 1023}}) {
    for (uint64_t offset = 4090; offset < 4100; ++offset) {
      std::vector bytes = written_by(contents.job.value_or(offset % 3), offset, 41);
      ASSERT_EQ(Verifier().find_damage(contents, offset, bytes), "");
      for (size_t i = 0; i < bytes.size(); ++i) {
        bytes[i] ^= std::byte{1};
        const std::string damage = Verifier().find_damage(contents, offset, bytes);
        EXPECT_TRUE(damage.starts_with("at byte " + std::to_string(offset + i) + ": 0x")) << damage;
        bytes[i] ^= std::byte{1};
      }
    }
  }
}

TEST(Verifier, AReadTestTakesAFileThatSeveralJobsWrote) {
  for (size_t border = 24; border < 40; ++border) {
    std::vector bytes = written_by(3, 0, border);
    std::ranges::copy(written_by(0, border, 40), std::back_inserter(bytes));
    EXPECT_EQ(Verifier().find_damage({}, 0, bytes), "") << border;
    EXPECT_NE(Verifier().find_damage({.job = 3}, 0, bytes), "") << border;
  }
}

// Keeps one page of each of two files in memory, and writes each to the other's place.
class SwappingLibrary final : public Library {
  using Page = std::array<std::byte, 4096>;

  class Swapping final : public Channel {
   public:
    Swapping(Arena& arena, const Page& own, Page& other) : arena_(arena), own_(own), other_(other) {}
    void move(unsigned /*caller*/, std::span<const Piece> group) override {
      group.front().write ? arena_.load(0, other_) : arena_.store(0, own_);
    }
    std::string method() const override { return {}; }

   private:
    Arena& arena_;
    const Page& own_;
    Page& other_;
  };

  std::unique_ptr<Channel> open(const Paths& paths, const Workload& /*workload*/, unsigned /*setting*/,
                                Arena& arena) override {
    const size_t own = paths.front() == "a" ? 0 : 1;
    return std::make_unique<Swapping>(arena, pages_[own], pages_[1 - own]);
  }

  std::array<Page, 2> pages_{};
};

std::string failure_of(const Plan& plan, Library& library) {
  try {
    drive(plan, {[&]() -> Library& { return library; }, [](uint64_t) {}, [](const Phase&) {}});
  } catch (const std::runtime_error& failure) {
    return failure.what();
  }
  return "it went unnoticed";
}

TEST(Drive, FindsWritesThatWereSwappedBetweenJobs) {
  const Plan plan{{.writes = true, .request = {4096, 4096}, .verify = true},
                  {{.target = std::string("a"), .size_bytes = 4096}, {.target = std::string("b"), .size_bytes = 4096}}};
  SwappingLibrary library;
  const std::string failure = failure_of(plan, library);
  const std::string cause = " at byte 0: a misplaced block, which belongs at byte 0 in job ";
  EXPECT_TRUE(failure == "verification failed in a" + cause + "1" ||
              failure == "verification failed in b" + cause + "0")
      << failure;
}

// Serves the pattern from nowhere, but for the read that it drops.
class ForgetfulLibrary final : public Library {
  class Forgetful final : public Channel {
   public:
    explicit Forgetful(Arena& arena) : arena_(arena) {}
    void move(unsigned /*caller*/, std::span<const Piece> group) override {
      const Piece& piece = group.front();
      if (++reads_ != 2) arena_.store(0, Verifier().expected({}, piece.file_offset, piece.bytes));
    }
    std::string method() const override { return {}; }

   private:
    Arena& arena_;
    int reads_ = 0;
  };

  std::unique_ptr<Channel> open(const Paths& /*paths*/, const Workload& /*workload*/, unsigned /*setting*/,
                                Arena& arena) override {
    return std::make_unique<Forgetful>(arena);
  }
};

TEST(Drive, FindsADroppedReadThoughTheLastOneLeftTheRightBytes) {
  const Plan plan{{.request = {4096, 4096}, .seconds = 60, .verify = true},
                  {{.target = std::string("data"), .offset_bytes = 8192, .size_bytes = 4096}}};
  ForgetfulLibrary library;
  EXPECT_EQ(failure_of(plan, library), "verification failed in data at byte 8192: nothing arrived");
}

}  // namespace
}  // namespace headrace::bench
