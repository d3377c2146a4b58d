// What stores answer to a conditional PUT. tests/python/test_checkpoint_late_commit.py has real ones.

#include "s3/object_fixture.hpp"

namespace headrace::test {
namespace {

class FencedPuts : public ObjectTest {
 protected:
  static bool is_conditional(const Asked& asked) {
    return asked.headers.contains("if-match") || asked.headers.contains("if-none-match");
  }

  size_t plain_puts() {
    return count_requests([](const Asked& asked) { return asked.method == "PUT" && !is_conditional(asked); });
  }

  /// The key holds "old", and keeps it whenever a PUT has a condition.
  void refuse_conditions_with(int status) {
    change([&] {
      store.objects["key"] = "old";
      store.log.clear();
    });
    on_reply([this, status](const Asked& asked, Reply& reply) {
      if (!is_conditional(asked)) return;
      store.objects["key"] = "old";
      reply = {status};
    });
  }

  std::string contents() {
    const auto lock = store.lock();
    return store.objects["key"];
  }
};
ON_ONE_TARGET(FencedPuts, Target::host);

TEST_P(FencedPuts, MakeAndReplaceAnObjectWithAChecksum) {
  for (const std::string bytes : {"first", "", "third"}) {
    ASSERT_TRUE(succeeds(client().write_fenced(kUrl, bytes)));
    EXPECT_EQ(contents(), bytes);
  }
  EXPECT_EQ(plain_puts(), 0U);
  std::string back(5, '-');
  EXPECT_TRUE(must(client().read(must(client().open(kUrl)), 0, {back.data(), back.size()})).verified());
}

TEST_P(FencedPuts, SucceedThoughTheAnswerToTheFirstTryWasLost) {
  on_reply([is_first = true](const Asked& asked, Reply& reply) mutable {
    if (asked.method == "PUT" && std::exchange(is_first, false)) reply = {500};
  });
  ASSERT_TRUE(succeeds(client().write_fenced(kUrl, "new")));
  EXPECT_EQ(contents(), "new");
  EXPECT_EQ(plain_puts(), 0U);
}

TEST_P(FencedPuts, KeepAConditionWhenTheKeyChangesUnderThem) {
  for (const bool is_removed : {false, true}) {
    change([&] { store.objects["key"] = "old"; });
    on_reply([&, is_first = true](const Asked& /*head*/, Reply& /*reply*/) mutable {
      if (!std::exchange(is_first, false)) return;
      store.objects["key"] = "late";
      if (is_removed) store.objects.erase("key");
    });
    ASSERT_TRUE(succeeds(client().write_fenced(kUrl, "new")));
    EXPECT_EQ(contents(), "new");
  }
  EXPECT_EQ(count_requests([](const Asked& asked) { return asked.method == "PUT"; }), 4U);
  EXPECT_EQ(plain_puts(), 0U);
}

TEST_P(FencedPuts, GoWithoutAConditionThatTheStoreNeverTakes) {
  for (const int status : {400, 412, 501}) {
    refuse_conditions_with(status);
    ASSERT_TRUE(succeeds(client().write_fenced(kUrl, "new"))) << status;
    EXPECT_EQ(contents(), "new");
    EXPECT_EQ(plain_puts(), 1U);
  }
}

TEST_P(FencedPuts, GoWithoutOneWhereTheKeyMayNotBeRead) {
  on_reply([](const Asked& asked, Reply& reply) {
    if (asked.method == "HEAD") reply = {403};
  });
  ASSERT_TRUE(succeeds(client().write_fenced(kUrl, "new")));
  EXPECT_EQ(contents(), "new");
}

TEST_P(FencedPuts, NeverDropTheConditionBecauseTheStoreIsFailing) {
  refuse_conditions_with(500);
  EXPECT_TRUE(fails(client().write_fenced(kUrl, "new"), Errc::io_error, "cannot write s3://b/key"));
  EXPECT_EQ(plain_puts(), 0U);
}

}  // namespace
}  // namespace headrace::test
