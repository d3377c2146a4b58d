#include "os/file_version.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "headrace/units.hpp"
#include "support/scratch.hpp"

namespace headrace::test {
namespace {

class FileVersionTest : public testing::Test {
 protected:
  os::FileVersion version() const { return must(os::FileVersion::of(file_.descriptor(), "a")); }
  Status check(const os::FileVersion& version) const { return version.check_unchanged(file_.descriptor(), "a"); }

  Scratch scratch_;
  std::string path_ = scratch_.put_text("a", "old");
  File file_ = must(File::open(path_, {.access = Access::read_write}));
};

TEST_F(FileVersionTest, EveryWriteShowsHoweverSoonItFollowsTheLast) {
  for (int round = 0; round < 10; ++round) {
    const os::FileVersion before = version();
    ASSERT_TRUE(succeeds(check(before)));
    ASSERT_EQ(pwrite(file_.descriptor(), "new", 3, 0), 3);
    ASSERT_TRUE(fails(check(before), Errc::truncated, "a changed while it was being read"));
  }
  const os::FileVersion before = version();
  std::filesystem::resize_file(path_, 1);
  EXPECT_TRUE(fails(check(before), Errc::truncated, "a shrank"));
}

TEST_F(FileVersionTest, IsTakenOnlyOnceTheFileClockHasMovedOn) {
  const auto file_clock_ns = [] {
    timespec now{};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now.tv_sec * 1'000'000'000 + now.tv_nsec;
  };
  struct stat status{};
  ASSERT_EQ(fstat(file_.descriptor(), &status), 0);
  // From Linux 6.13 on, a write may take its time from the fine clock, which is ahead.
  for (const int ahead_ns : {0, 10'000'000}) {
    const int64_t written_ns = file_clock_ns() + ahead_ns;
    status.st_mtim = {.tv_sec = written_ns / 1'000'000'000, .tv_nsec = written_ns % 1'000'000'000};
    os::FileVersion::of(file_.descriptor(), status);
    EXPECT_GT(file_clock_ns(), written_ns);
  }
}

TEST_F(FileVersionTest, NamesAndPermissionsAreNoPartOfIt) {
  ASSERT_EQ(lseek(file_.descriptor(), 1, SEEK_SET), 1);
  const os::FileVersion before = version();
  std::filesystem::create_hard_link(path_, scratch_.path("link"));
  std::filesystem::permissions(path_, std::filesystem::perms::owner_read);
  std::filesystem::rename(path_, scratch_.path("moved"));
  std::filesystem::rename(scratch_.put_text("other", "other"), scratch_.path("moved"));
  EXPECT_TRUE(succeeds(check(before)));
  EXPECT_EQ(lseek(file_.descriptor(), 0, SEEK_CUR), 1);
}

TEST_F(FileVersionTest, AWriteInProgressEndsFirst) {
  constexpr off_t kWrittenBytes = 128 * kMiB;
  const std::string data(kWrittenBytes, 'n');
  std::filesystem::resize_file(path_, kWrittenBytes);
  const auto byte_at = [&](off_t offset) {
    char byte = 0;
    EXPECT_EQ(pread(file_.descriptor(), &byte, 1, offset), 1);
    return byte;
  };
  const std::jthread writer([&] { EXPECT_EQ(pwrite(file_.descriptor(), data.data(), data.size(), 0), kWrittenBytes); });
  ASSERT_TRUE(eventually([&] { return byte_at(0) == 'n'; }));
  version();
  EXPECT_EQ(byte_at(kWrittenBytes - 1), 'n');
}

}  // namespace
}  // namespace headrace::test
