// Sizes, times, devices and settings, as people type them.

#include "base/duration.hpp"
#include "headrace/receipt.hpp"
#include "headrace/settings.hpp"
#include "support/scratch.hpp"

namespace headrace::test {
namespace {

TEST(Size, IsReadInEveryUsualSpelling) {
  for (const char* text : {"4096", "4k", "4K", "4KiB", "4kb", " 4 KB\r\n", "4096b", "4.k", "0.00390625M"}) {
    EXPECT_EQ(must(parse_size(text)), 4096U) << text;
  }
  EXPECT_EQ(must(parse_size("3.5g")), 3584 * kMiB);
  EXPECT_EQ(must(parse_size(".5k")), 512U);
  EXPECT_EQ(must(parse_size("0.1k")), 102U);
  EXPECT_EQ(must(parse_size("18446744073709551615")), UINT64_MAX);
}

TEST(Size, NonsenseIsRefusedAndQuoted) {
  for (const char* text : {"", ".", "k", "-1", "1,5k", "1.2.3", "4x", "4kk", "1e3", "0x10", "4 0"}) {
    EXPECT_TRUE(fails(parse_size(text), Errc::invalid_argument, std::string("'") + text + "' is not a size")) << text;
  }
  EXPECT_TRUE(fails(parse_size("16384p"), Errc::invalid_argument, "64 bits"));
  EXPECT_TRUE(fails(parse_size("18446744073709551616"), Errc::invalid_argument, "64 bits"));
}

TEST(Size, IsShownWithAtMostTwoDecimals) {
  EXPECT_EQ(format_size(0), "0 B");
  EXPECT_EQ(format_size(1000), "1000 B");
  EXPECT_EQ(format_size(3584 * kMiB), "3.5 GiB");
  EXPECT_EQ(format_size(kMiB - 1), "1 MiB");
  EXPECT_EQ(format_size(UINT64_MAX), "16 EiB");
}

TEST(Duration, IsReadInEveryUsualSpelling) {
  const auto milliseconds = [](const char* text) {
    return must(parse_duration(text, {}, std::chrono::days(3650))).count();
  };
  for (const char* text : {"90", "90s", " 90 S\r\n", "90.", "9e1", "1.5m", "90000ms", "0.025h"}) {
    EXPECT_EQ(milliseconds(text), 90'000) << text;
  }
  EXPECT_EQ(milliseconds("0.5"), 500);
  EXPECT_EQ(milliseconds(".0016"), 2);
  EXPECT_EQ(milliseconds("0.0001"), 1);
  EXPECT_EQ(milliseconds("0"), 0);
  EXPECT_EQ(milliseconds("3650d"), 315'360'000'000);
}

TEST(Duration, NonsenseAndTimesOutOfBoundsAreRefusedWithTheBounds) {
  const auto parse = [](const char* text) {
    return parse_duration(text, std::chrono::milliseconds(50), std::chrono::hours(24));
  };
  EXPECT_TRUE(parse("0.05").ok() && parse("86400").ok());
  for (const char* text : {"", ".", "s", "-1", "+1", "1,5", "1.2.3", "5x", "5us", "1h30m", "nan", "inf", "1e999",
                           "1e308d", "0x10", "0", "0.0499", "86400.001"}) {
    EXPECT_TRUE(
        fails(parse(text), Errc::invalid_argument, std::string("'") + text + "' is not a time from 50ms to 1d"));
  }
  EXPECT_TRUE(fails(parse_duration("-0", {}, std::chrono::seconds(90)), Errc::invalid_argument, "from 0 to 90s"));
}

TEST(Device, IsReadAndShown) {
  EXPECT_EQ(must(parse_device("CPU")), Device::cpu());
  EXPECT_EQ(must(parse_device("cuda")), Device::cuda(0));
  EXPECT_EQ(to_string(must(parse_device("cuda:12"))), "cuda:12");
  for (const char* text : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:4294967296"}) {
    EXPECT_TRUE(fails(parse_device(text), Errc::invalid_argument)) << text;
  }
}

// NOLINTBEGIN(concurrency-mt-unsafe): each runs in a child of its own.
TEST(Settings, ComeFromTheEnvironment) {
  EXPECT_TRUE(passes_in_child([] {
    setenv("HEADRACE_CACHE", "Keep\r", 1);
    setenv("HEADRACE_PINNED_LIMIT", "0.5g", 1);
    setenv("HEADRACE_THREADS", "", 1);
    setenv("HEADRACE_IO_URING", "OFF", 1);
    setenv("HEADRACE_MAPPED_WRITES", "0", 1);
    setenv("HEADRACE_VENDOR_CUFILE", " /opt/libcufile.so\r", 1);
    const Settings settings = must(Settings::from_environment());
    EXPECT_EQ(settings.cache, CachePolicy::keep);
    EXPECT_EQ(settings.pinned_limit_bytes, 512 * kMiB);
    EXPECT_EQ(settings.threads, 0U);
    EXPECT_EQ(settings.vendor_cufile, "/opt/libcufile.so");
    EXPECT_FALSE(settings.io_uring || settings.mapped_writes);
  }));
}

TEST(Settings, ABadValueNamesItsVariable) {
  for (const auto& bad : std::vector<std::pair<const char*, const char*>>{{"HEADRACE_CACHE", "warm"},
                                                                          {"HEADRACE_PINNED_LIMIT", "1m"},
                                                                          {"HEADRACE_THREADS", "4294967297"},
                                                                          {"HEADRACE_IO_URING", "maybe"}}) {
    EXPECT_TRUE(passes_in_child([&] {
      setenv(bad.first, bad.second, 1);
      EXPECT_TRUE(fails(Settings::from_environment(), Errc::invalid_argument, bad.first));
    }));
  }
}
// NOLINTEND(concurrency-mt-unsafe)

TEST(Receipt, MergesLikeLegsAndPutsTheLargestFirst) {
  Receipt receipt(Device::cuda(0));
  receipt.add({Route::cached, Reason::in_page_cache, Queue::threads, 10});
  receipt.add({Route::direct, Reason::not_in_page_cache, Queue::io_uring, 6});
  receipt.add({Route::direct, Reason::not_in_page_cache, Queue::io_uring, 6});
  ASSERT_EQ(receipt.legs().size(), 2U);
  EXPECT_EQ(receipt.route(), Route::direct);
  EXPECT_EQ(receipt.legs()[0].bytes, 12U);
  EXPECT_EQ(receipt.bytes(), 22U);
}

}  // namespace
}  // namespace headrace::test
