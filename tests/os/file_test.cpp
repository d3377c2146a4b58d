#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <set>
#include <vector>

#include "headrace/units.hpp"
#include "os/open_file.hpp"
#include "support/scratch.hpp"

namespace headrace::test {
namespace {

constexpr uid_t kNobody = 65534;

/// Root may do anything, so tests of permissions give it up.
void become_ordinary_user() {
  if (geteuid() == 0) {
    ASSERT_EQ(setuid(kNobody), 0);
  }
}

TEST(File, WhatCannotBeOpenedSaysWhy) {
  const Scratch scratch;
  EXPECT_TRUE(fails(File::open(scratch.path("gone")), Errc::not_found, scratch.path("gone") + ": No such file"));
  EXPECT_TRUE(fails(File::open(scratch.folder()), Errc::not_a_file, "it is a folder"));
  EXPECT_TRUE(fails(File::open("/dev/null"), Errc::not_a_file, "special file"));
  ASSERT_EQ(mkfifo(scratch.path("pipe").c_str(), 0600), 0);
  EXPECT_TRUE(fails(File::open(scratch.path("pipe")), Errc::not_a_file, "a pipe"));
  EXPECT_TRUE(fails(File::borrow(-1), Errc::invalid_argument, "Bad file descriptor"));
  EXPECT_TRUE(fails(File().size(), Errc::invalid_argument));

  const std::string path = scratch.put_text("kept", "text");
  EXPECT_TRUE(fails(File::open(path + std::string("\0.bak", 5)), Errc::invalid_argument, "NUL"));
  EXPECT_TRUE(fails(File::open(path, {.truncate = true}), Errc::invalid_argument));
  EXPECT_EQ(contents_of(path).size(), 4U);
  ASSERT_EQ(chmod(path.c_str(), 0), 0);
  EXPECT_TRUE(passes_in_child([&] {
    become_ordinary_user();
    EXPECT_TRUE(fails(File::open(path), Errc::permission_denied, "Permission denied"));
  }));
}

TEST(File, ClosesOnlyWhatItAdopted) {
  const Scratch scratch;
  const int descriptor = open(scratch.put_text("file", "text").c_str(), O_RDONLY);
  EXPECT_EQ(must(File::borrow(descriptor)).name(), scratch.path("file"));
  EXPECT_EQ(must(must(File::adopt(descriptor)).size()), 4U);
  EXPECT_EQ(fcntl(descriptor, F_GETFD), -1);

  const int folder = open(scratch.folder().c_str(), O_RDONLY);
  EXPECT_TRUE(fails(File::adopt(folder), Errc::not_a_file));
  EXPECT_EQ(close(folder), 0);
}

TEST(File, ItsExtraDescriptorsReachADeletedFileAndKeepTheProcessesLocks) {
  const Scratch scratch;
  if (!scratch.has_direct_io()) GTEST_SKIP() << "the scratch folder has no direct I/O";
  const File file = must(File::open(scratch.put_text("file", "text"), {.access = Access::read_write}));
  ASSERT_EQ(lockf(file.descriptor(), F_LOCK, 0), 0);
  ASSERT_EQ(unlink(file.name().c_str()), 0);

  const int twin = os::OpenFile::of(file)->direct_descriptor();

  EXPECT_NE(fcntl(twin, F_GETFL) & O_DIRECT, 0);
  EXPECT_EQ(os::OpenFile::of(file)->direct_descriptor(), twin);
  std::set<int> for_readers;
  for (size_t read = 0; read < 2000; ++read) for_readers.insert(os::OpenFile::of(file)->descriptor_for_reader(read));
  EXPECT_EQ(for_readers.size(), 17U) << "the file's own at first, and then one for each reader";
  EXPECT_TRUE(passes_in_child([&] { EXPECT_EQ(lockf(file.descriptor(), F_TEST, 0), -1); }));
}

TEST(File, ResizesBothWays) {
  const Scratch scratch;
  const File file = must(File::open(scratch.path("new"), {.access = Access::write, .create = true}));
  ASSERT_TRUE(succeeds(file.resize(kMiB + 1)));
  EXPECT_TRUE(same_bytes(contents_of(file.name()), Bytes(kMiB + 1)));
  ASSERT_TRUE(succeeds(file.resize(3)));
  EXPECT_EQ(must(file.size()), 3U);
  EXPECT_TRUE(fails(file.resize(UINT64_MAX), Errc::no_space));
}

class Residency : public testing::TestWithParam<os::ResidencyProbe::Method> {
 protected:
  void SetUp() override {
    if (!scratch_.has_direct_io()) GTEST_SKIP() << "the scratch folder is not on a disk";
    file_ = must(File::open(scratch_.put("file", random_bytes(8 * kMiB, 1))));
    evict(file_.name(), 4 * kMiB);
  }

  void expect_the_truth() {
    os::ResidencyProbe probe(GetParam());
    EXPECT_EQ(probe.ask(file_.descriptor(), 100, 4 * kMiB - 100), os::Residency::cached);
    // Many times, since a fast disk can make a miss look like a hit. A sample may fetch its page, so drop it again.
    for (int i = 0; i < 50; ++i) {
      ASSERT_EQ(probe.ask(file_.descriptor(), 4 * kMiB, 4 * kMiB), os::Residency::cold);
      ASSERT_EQ(posix_fadvise(file_.descriptor(), 4 * kMiB, 0, POSIX_FADV_DONTNEED), 0);
    }
  }

  /// Whether it has left just these bytes in the page cache. The kernel skips a page that is busy, and may drop any.
  bool cache_only(size_t from, size_t to) const {
    const int descriptor = file_.descriptor();
    Bytes bytes(to - from);
    EXPECT_EQ(pread(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(from)), std::ssize(bytes));
    evict(file_.name(), 0, from);
    evict(file_.name(), to);

    const auto page_bytes = static_cast<size_t>(getpagesize());
    std::vector<unsigned char> pages(8 * kMiB / page_bytes);
    void* mapping = mmap(nullptr, 8 * kMiB, PROT_READ, MAP_SHARED, descriptor, 0);
    EXPECT_EQ(mincore(mapping, 8 * kMiB, pages.data()), 0);
    munmap(mapping, 8 * kMiB);
    for (size_t page = 0; page < pages.size(); ++page) {
      if (((pages[page] & 1) != 0) != (page >= from / page_bytes && page < to / page_bytes)) return false;
    }
    return true;
  }

  const File& file() const { return file_; }

 private:
  Scratch scratch_;
  File file_;
};
INSTANTIATE_TEST_SUITE_P(StartingWith, Residency,
                         testing::Values(os::ResidencyProbe::Method::cachestat, os::ResidencyProbe::Method::mincore,
                                         os::ResidencyProbe::Method::nowait));

TEST_P(Residency, TellsWarmFromCold) { expect_the_truth(); }

TEST_P(Residency, GoesByTheMajorityWhicheverHalfHasIt) {
  if (GetParam() == os::ResidencyProbe::Method::nowait) GTEST_SKIP() << "it only takes samples";
  os::ResidencyProbe probe(GetParam());
  const int descriptor = file().descriptor();
  ASSERT_TRUE(eventually([&] { return cache_only(2 * kMiB, 4 * kMiB); }));
  EXPECT_EQ(probe.ask(descriptor, 0, 4 * kMiB), os::Residency::cached);
  EXPECT_EQ(probe.ask(descriptor, kMiB, 4 * kMiB), os::Residency::cached);
  EXPECT_EQ(probe.ask(descriptor, 2 * kMiB, 4 * kMiB), os::Residency::cached);
  EXPECT_EQ(probe.ask(descriptor, 0, 4 * kMiB + 1), os::Residency::cold);
  EXPECT_EQ(probe.ask(descriptor, 2 * kMiB, 4 * kMiB + 1), os::Residency::cold);
}

TEST_P(Residency, TellsAUserWhoCannotWriteTheFile) {
  if (geteuid() != 0) GTEST_SKIP() << "making another user's file needs root";
  EXPECT_TRUE(passes_in_child([&] {
    become_ordinary_user();
    expect_the_truth();
  }));
}

}  // namespace
}  // namespace headrace::test
