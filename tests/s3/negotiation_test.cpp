// Finding out which requests and which transport a store takes tokens with.

#include "rdma/stubs/fake_nics.hpp"
#include "s3/object_fixture.hpp"
#include "support/sim_gpu.hpp"

namespace headrace::test {
namespace {

bool is_token_put(const Asked& asked) { return asked.has_token() && asked.method == "PUT" && asked.query.empty(); }
bool is_token_part(const Asked& asked) { return asked.has_token() && asked.query.contains("partNumber"); }

/// A store that refuses tokens with parts, as versitygw does.
class TokenPuts : public ObjectTest {
 protected:
  TokenPuts() {
    store.tokens = Tokens::taken;
    store.refuses_part_tokens = true;
  }

  void remove_key() {
    change([&] { store.objects.clear(); });
  }
  Result<s3::Receipt> write() { return client().write(kUrl, memory_with(sample(kMiB)).buffer()); }
  std::optional<std::string> contents() {
    const auto lock = store.lock();
    return store.objects.contains("key") ? std::optional(store.objects["key"]) : std::nullopt;
  }
};
ON_ONE_TARGET(TokenPuts, Target::host);

TEST_P(TokenPuts, ANewKeyGoesByTokenWithItsChecksumAndItsCondition) {
  on_reply([](const Asked& asked, Reply& reply) {
    if (!is_token_put(asked)) return;
    EXPECT_EQ(asked.headers.at("if-none-match"), "*");
    EXPECT_EQ(asked.headers.at("x-amz-checksum-crc32"), reply.headers.at("x-amz-checksum-crc32"));
  });
  for (const s3::RdmaPolicy policy : {s3::RdmaPolicy::on, s3::RdmaPolicy::require}) {
    wishes.rdma = policy;
    new_client();
    for (int round = 0; round < 3; ++round) {
      remove_key();
      const s3::Receipt receipt = write_and_compare(kMiB);
      EXPECT_EQ(receipt.route(), s3::Route::tcp);
      EXPECT_TRUE(receipt.verified());
    }
  }
  EXPECT_EQ(count_requests(is_token_part), 2) << "each client asks once";
  EXPECT_TRUE(fails(client().write(kUrl, poisoned(kThreeParts).buffer()), Errc::unsupported, "RDMA is required"));
}

TEST_P(TokenPuts, RefusedPartsDoNotStopOtherTokens) {
  EXPECT_EQ(write_and_compare(kThreeParts).reason(), s3::Reason::server_declined);
  EXPECT_EQ(read_and_compare(must(client().open(kUrl))).route(), s3::Route::tcp);
  EXPECT_EQ(write_and_compare(kMiB).route(), s3::Route::http) << "the key is not free";
  remove_key();
  EXPECT_EQ(write_and_compare(kMiB).route(), s3::Route::tcp);
}

TEST_P(TokenPuts, NoneGoesToAKeyThatMayHaveAnObject) {
  store.tokens = Tokens::ignored;
  store.heeds_conditions = false;
  wishes.rdma = s3::RdmaPolicy::require;
  stored(100);
  EXPECT_TRUE(fails(write(), Errc::unsupported, "only to a key that is free"));
  on_reply([](const Asked& asked, Reply& reply) { reply.status = asked.method == "HEAD" ? 403 : reply.status; });
  EXPECT_TRUE(fails(write(), Errc::unsupported, "only to a key that is free"));
  EXPECT_EQ(contents(), text_of(sample(100)));
  EXPECT_EQ(count_requests(is_token_put), 0);
}

TEST_P(TokenPuts, NoneGoesToAStoreThatKnowsNothingOfTokens) {
  store.tokens = Tokens::ignored;
  store.refuses_part_tokens = false;
  EXPECT_EQ(write_and_compare(kMiB).reason(), s3::Reason::server_declined);
  EXPECT_EQ(count_requests(is_token_put), 0);
}

TEST_P(TokenPuts, AnObjectThatAppearsMeanwhileIsNotEmptied) {
  store.tokens = Tokens::ignored;
  wishes.rdma = s3::RdmaPolicy::require;
  on_reply([&](const Asked& asked, Reply&) {
    if (asked.method == "HEAD") store.objects["key"] = "theirs";
  });
  EXPECT_TRUE(fails(write(), Errc::unsupported, "written meanwhile"));
  EXPECT_EQ(contents(), "theirs");
}

TEST_P(TokenPuts, AnEmptyOrShortObjectIsReplacedOrRemoved) {
  store.checksums = FakeStore::Checksums::ignored;
  for (const Tokens tokens : {Tokens::ignored, Tokens::half_moved}) {
    change([&] { store.tokens = tokens; });
    wishes.rdma = s3::RdmaPolicy::on;
    new_client();
    EXPECT_EQ(write_and_compare(kMiB).reason(), s3::Reason::server_declined);

    remove_key();
    wishes.rdma = s3::RdmaPolicy::require;
    new_client();
    EXPECT_TRUE(fails(write(), Errc::unsupported, "RDMA is required"));
    EXPECT_EQ(contents(), std::nullopt);
  }
  EXPECT_EQ(count_requests(is_token_put), 4);
}

TEST_P(TokenPuts, CleaningUpSparesAnotherWritersObjectAndSaysWhatIsLeft) {
  store.tokens = Tokens::ignored;
  wishes.rdma = s3::RdmaPolicy::require;
  on_reply([&](const Asked& asked, Reply&) {
    if (is_token_put(asked)) store.objects["key"] = "theirs";
  });
  EXPECT_FALSE(write());
  EXPECT_EQ(contents(), "theirs");

  remove_key();
  on_reply([](const Asked& asked, Reply& reply) { reply.status = asked.method == "DELETE" ? 403 : reply.status; });
  EXPECT_TRUE(fails(write(), Errc::unsupported, "may hold an incomplete object"));
}

TEST_P(TokenPuts, ALostAnswerEndsInTheRightObject) {
  on_reply([](const Asked& asked, Reply& reply) {
    if (is_token_put(asked) && reply.status == 200) reply = {500};
  });
  EXPECT_EQ(write_and_compare(kMiB).route(), s3::Route::http);
  EXPECT_EQ(count_requests(is_token_put), 2);
}

/// A client with default settings and two mlx5 NICs, of which the second leads to the store.
class Transports : protected FakeNics, public ObjectTest {
 protected:
  void SetUp() override {
    ObjectTest::SetUp();
    if (device().is_gpu()) attach_gpu(static_cast<SimGpu&>(gpu()).sim().device());
    machine_ = add_machine({{"mlx5_0", "198.51.100.1/24"}, {"mlx5_1", "192.0.2.1/24"}}, "192.0.2.1");
    give_client({});
    wishes.rdma = s3::Settings().rdma;
    store.tokens = Tokens::taken;
  }

  void give_client(const rdma::ClientSettings& settings) {
    rdma_client = must(rdma::Client::create(engine(), settings, machine_));
  }

  /// It answers 500 to any other token.
  void speak_only_dc() {
    store.move_bytes_with(
        must(rdma::Server::create({.transport = rdma::Transport::dc}, add_machine({{"mlx5_9", "192.0.2.9/24"}}))));
  }

  /// The fake NICs cannot connect on RC, so it only says that it has moved the bytes of a GET.
  void speak_only_rc(const Reply& to_dc) {
    on_reply([=](const Asked& asked, Reply& reply) {
      if (!asked.has_token()) return;
      reply.status = 206;
      reply.headers["x-amz-rdma-reply"] = "206";
      if (transport_in(asked) == "dc") reply = to_dc;
    });
  }

  static std::string transport_in(const Asked& asked) {
    return std::string(to_string(must(rdma::parse_token(asked.headers.at("x-amz-rdma-token"))).transport));
  }

  /// Those of the tokens since the last call.
  std::string take_transports() {
    const auto lock = store.lock();
    std::string names;
    for (const Asked& asked : std::exchange(store.log, {})) names += asked.has_token() ? transport_in(asked) + " " : "";
    return names;
  }

 private:
  rdma::Machine machine_;
};
INSTANTIATE_TEST_SUITE_P(, Transports, testing::Values(Target::host, Target::simulated_gpu), name_of);

TEST_P(Transports, AStoreBuiltOnCuObjectGetsDcOnTheNicThatLeadsThere) {
  speak_only_dc();
  store.refuses_part_tokens = true;
  for (const s3::Receipt& receipt : {write_and_compare(kMiB), read_and_compare(stored(kMiB))}) {
    EXPECT_EQ(receipt.route(), s3::Route::rdma);
    EXPECT_EQ(receipt.detail(s3::Reason::token_taken),
              device().is_gpu() ? "dc on mlx5_1, dma-buf" : "dc on mlx5_1, host");
  }

  const uint64_t before = rdma_client->counters().registrations;
  EXPECT_EQ(read_and_compare(stored(kThreeParts)).route(), s3::Route::rdma);
  EXPECT_EQ(rdma_client->counters().registrations - before, 3) << "one for each piece";
}

TEST_P(Transports, RcFollowsARefusalOfDcAndIsRemembered) {
  stored(kMiB);
  const Memory memory = poisoned(kMiB);
  const Reply as_by_serve{501, {{"x-amz-rdma-reply", "501"}, {"x-headrace-rdma-declined", "it is not an mlx5 NIC"}}};
  for (const Reply& refusal : {as_by_serve, Reply{500}}) {
    for (const s3::RdmaPolicy policy : {s3::RdmaPolicy::automatic, s3::RdmaPolicy::require}) {
      speak_only_rc(refusal);
      wishes.rdma = policy;
      new_client();
      const s3::Object object = must(client().open(kUrl));
      for (int round = 0; round < 2; ++round) {
        const s3::Receipt receipt = must(client().read(object, 0, memory.buffer()));
        EXPECT_TRUE(receipt.detail(s3::Reason::token_taken).starts_with("rc on mlx5_1"));
      }
      EXPECT_EQ(take_transports(), "dc rc rc ");
    }
  }
}

TEST_P(Transports, AStoreThatIgnoresTokensGetsOneAndOneThatFailsGetsTwoOfEach) {
  store.tokens = Tokens::ignored;
  EXPECT_EQ(read_and_compare(stored(kMiB)).reason(), s3::Reason::server_declined);
  EXPECT_EQ(take_transports(), "dc ");

  new_client();
  on_reply([](const Asked& asked, Reply& reply) { reply = asked.has_token() ? Reply{500} : reply; });
  EXPECT_EQ(read_and_compare(stored(kMiB)).reason(), s3::Reason::token_failed);
  EXPECT_EQ(write_and_compare(kMiB).reason(), s3::Reason::token_failed);
  EXPECT_EQ(take_transports(), "dc rc dc rc ");
}

TEST_P(Transports, DetoursPutRcFirstAndAForcedTransportIsTheOnlyOne) {
  store.tokens = Tokens::refused;
  for (const auto& [settings, expected] :
       {std::pair(rdma::ClientSettings{.routing = {rdma::Detour::sys_mem}}, "rc dc "),
        std::pair(rdma::ClientSettings{.transport = rdma::Transport::rc}, "rc "),
        std::pair(rdma::ClientSettings{.transport = rdma::Transport::dc}, "dc ")}) {
    give_client(settings);
    new_client();
    EXPECT_EQ(read_and_compare(stored(kMiB)).reason(), s3::Reason::server_declined);
    EXPECT_EQ(take_transports(), expected);
  }
}

}  // namespace
}  // namespace headrace::test
