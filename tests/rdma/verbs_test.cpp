// What only RDMA NICs have: their choice, their windows and their cables. All of it runs in the guest.

#include "rdma/child.hpp"
#include "rdma/fixture.hpp"
#include "rdma/stubs/registration_rules.hpp"
#include "rdma/verbs/nic.hpp"

namespace headrace::rdma {
namespace {

/// Changes the guest's network until it is destroyed.
class NetworkChange {
 public:
  NetworkChange(const std::string& apply, std::string undo) : undo_(std::move(undo)) { run(apply); }
  NetworkChange(const NetworkChange&) = delete;
  NetworkChange& operator=(const NetworkChange&) = delete;
  ~NetworkChange() {  // NOLINT(bugprone-exception-escape): a network that stays broken should end the run.
    run(undo_);
  }

 private:
  static void run(const std::string& command) {
    ASSERT_TRUE(is_in_guest());
    EXPECT_EQ(Child({"sh", "-c", command}).wait(), 0) << command;
  }
  std::string undo_;
};

NetworkChange pull_cable_of_rxe1() { return {"cable pull", "cable plug"}; }

using Verbs = PairTest;

TEST_P(Verbs, RcIsChosenAndDcSaysWhyNot) {
  const Client automatic = must(Client::create(engine(), {.prefer_dc = true}));
  EXPECT_EQ(automatic.choice().transport, Transport::rc);
  EXPECT_EQ(automatic.choice().nics, (std::vector<std::string>{"rxe0", "rxe1"}));
  EXPECT_NE(automatic.choice().reason.find("rxe0: it is not an mlx5 NIC"), std::string::npos)
      << automatic.choice().reason;
  EXPECT_TRUE(fails(Client::create(engine(), {.transport = Transport::dc}), Errc::unsupported, "not an mlx5 NIC"));
  EXPECT_TRUE(fails(must(Server::create()).admits({.transport = Transport::dc}), Errc::unsupported, "not an mlx5 NIC"));

  const auto choice_with = [&](std::vector<std::string> nics) {
    return Choice(must(Client::create(engine(), {.nics = std::move(nics)})).choice());
  };
  EXPECT_EQ(choice_with({"192.0.2.2", "veth0", "rxe1:1", "mlx5_9"}).nics, (std::vector<std::string>{"rxe1", "rxe0"}));
  EXPECT_EQ(choice_with({"127.0.0.1"}).reason, "none of 127.0.0.1 is an RDMA NIC with an IP address");
  EXPECT_TRUE(passes_in_child([&] { EXPECT_NE(choice_with({}).reason.find("forked"), std::string::npos); }));
}

TEST_P(Verbs, AServerWithNoRdmaReachesAnAutomaticClientByTcp) {
  client_settings().transport.reset();
  server_settings() = {.transport = Transport::tcp, .nics = {"veth0"}, .allow = must(parse_subnets("192.0.2.2"))};
  const Place place = poisoned(1000);
  const Grant grant = must(place.region.grant(0, 1000, Permission::write));
  EXPECT_EQ(grant.transport(), Transport::rc);
  Bytes sent = random_bytes(1000, 1);
  const Completion completion = channel().write(transfer(sent, grant.token()));
  ASSERT_TRUE(succeeds(completion.status));
  EXPECT_EQ(completion.transport, Transport::tcp);
  EXPECT_TRUE(same_bytes(place.contents(), sent));
  EXPECT_EQ(grant.transport_used(), Transport::tcp);
  EXPECT_TRUE(succeeds(grant.renew()));
  EXPECT_EQ(grant.transport_used(), Transport::rc);
}

ibv_context_ops& operations_of(const std::string& device) {
  return must(verbs::open_nics({}, {&device, 1})).front()->adapter().context()->ops;
}

/// Takes memory windows from a device's provider until it is destroyed.
class ProviderWithoutWindows {
 public:
  explicit ProviderWithoutWindows(const std::string& device)
      : operations_(operations_of(device)), allocate_really_(std::exchange(operations_.alloc_mw, nullptr)) {}
  ProviderWithoutWindows(const ProviderWithoutWindows&) = delete;
  ProviderWithoutWindows& operator=(const ProviderWithoutWindows&) = delete;
  ~ProviderWithoutWindows() { operations_.alloc_mw = allocate_really_; }

 private:
  ibv_context_ops& operations_;
  decltype(ibv_context_ops::alloc_mw) allocate_really_;
};

TEST_P(Verbs, ANicWithoutMemoryWindowsWorksWhetherItsDriverAdvertisesThemOrNot) {
  const ProviderWithoutWindows provider("rxe1");
  expect_round_trip();

  stop_client();
  client_machine().load_verbs = [] {
    verbs::Api api = must(verbs::Api::load());
    api.ibv_query_device = [](ibv_context* context, ibv_device_attr* limits) {
      const int failure = must(verbs::Api::load()).ibv_query_device(context, limits);
      limits->device_cap_flags &=
          ~unsigned{IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B};
      limits->max_mw = 0;
      return failure;
    };
    return api;
  };
  expect_round_trip();
}

/// Verbs for a process that may lock so much memory. The guest's root may lock any amount. One is in use at a time.
verbs::Api with_memlock_limit(size_t limit_bytes) {
  static const verbs::Api real = must(verbs::Api::load());
  static std::mutex mutex;
  static LockedPages locked(0);
  locked = LockedPages(limit_bytes);
  verbs::Api api = real;
  api.ibv_reg_mr_iova2 = [](ibv_pd* domain, void* data, size_t size, uint64_t iova, unsigned access) -> ibv_mr* {
    const std::lock_guard lock(mutex);
    errno = locked.add(data, size);
    if (errno != 0) return nullptr;
    ibv_mr* region = real.ibv_reg_mr_iova2(domain, data, size, iova, access);
    if (region == nullptr) locked.remove(data, size);
    return region;
  };
  api.ibv_dereg_mr = [](ibv_mr* region) {
    const std::lock_guard lock(mutex);
    locked.remove(region->addr, region->length);
    return real.ibv_dereg_mr(region);
  };
  return api;
}

TEST_P(Verbs, MemoryThatCannotBeLockedIsStagedOrGoesByTcp) {
  const auto limit_to = [&](size_t limit_bytes) {
    stop_client();
    client_machine().load_verbs = [=] { return with_memlock_limit(limit_bytes); };
  };
  Bytes sent = random_bytes(300'001, 5);
  limit_to(4 * kKiB);
  EXPECT_TRUE(fails(client().register_memory({sent.data(), sent.size()}), Errc::out_of_memory, "ulimit -l"));

  client_settings().transport.reset();
  limit_to(0);
  {
    const Grant grant = must(poisoned(sent.size()).region.grant(0, 1, Permission::write));
    EXPECT_EQ(grant.transport(), Transport::tcp);
    EXPECT_NE(grant.path_reason().find("ulimit -l"), std::string::npos);
  }

  limit_to(4 * kTinyGeometry.slot_bytes);
  const Place place = poisoned(sent.size());
  const Grant grant = must(place.region.grant(0, sent.size(), Permission::write));
  EXPECT_EQ(grant.transport(), Transport::rc);
  EXPECT_EQ(grant.path(), Path::staged);
  const Completion completion = channel().write(transfer(sent, grant.token()));
  ASSERT_TRUE(succeeds(completion.status));
  EXPECT_EQ(completion.transport, Transport::rc);
  EXPECT_TRUE(same_bytes(place.contents(), sent));

  const Grant to_take = must(place.region.grant(0, sent.size(), Permission::read));
  Bytes back(sent.size());
  ASSERT_TRUE(succeeds(channel().read(transfer(back, to_take.token())).status));
  EXPECT_TRUE(same_bytes(back, sent));
}

/// Shows each work request of a device to `hook`, which may change it, on its way to the NIC.
class Wiretap {
 public:
  Wiretap(const std::string& device, std::function<void(ibv_send_wr&)> hook)
      : operations_(operations_of(device)),
        post_really_(std::exchange(operations_.post_send, post)),
        hook_(std::move(hook)) {
    current() = this;
  }
  Wiretap(const Wiretap&) = delete;
  Wiretap& operator=(const Wiretap&) = delete;
  ~Wiretap() { operations_.post_send = post_really_; }

 private:
  static Wiretap*& current() {
    static Wiretap* tap = nullptr;
    return tap;
  }
  static int post(ibv_qp* queue_pair, ibv_send_wr* work, ibv_send_wr** refused) {
    current()->hook_(*work);
    return current()->post_really_(queue_pair, work, refused);
  }

  ibv_context_ops& operations_;
  decltype(&post) post_really_;
  std::function<void(ibv_send_wr&)> hook_;
};

// Soft-RoCE checks a window's rkey and direction, but only the bounds of the region behind it. So of the bounds, this
// can test only what is asked for.
TEST_P(Verbs, EachRequestHasAWindowOfItsOwnRangeAndDirection) {
  const Place place = poisoned(3000);
  const Grant grant = must(place.region.grant(1000, 1000, Permission::write));
  Bytes bytes(900);
  Transfer part = transfer(bytes, grant.token());
  part.window_offset = 50;
  ibv_send_wr bind{};
  {
    const Wiretap tap("rxe1", [&](const ibv_send_wr& work) {
      if (work.opcode == IBV_WR_BIND_MW) bind = work;
    });
    ASSERT_TRUE(succeeds(channel().write(part).status));
    grant.revoke();
  }
  EXPECT_EQ(bind.bind_mw.bind_info.addr, part.token.address + 50);
  EXPECT_EQ(bind.bind_mw.bind_info.length, 900U);

  const Grant next = must(place.region.grant(0, 900, Permission::write));
  const auto work_status_with = [&](const std::function<void(ibv_send_wr&)>& change) {
    const Wiretap tap("rxe0", [&](ibv_send_wr& work) {
      if (work.opcode == IBV_WR_RDMA_WRITE) change(work);
    });
    return channel().write(transfer(bytes, next.token())).work_status;
  };
  EXPECT_EQ(work_status_with([&](ibv_send_wr& work) { work.wr.rdma.rkey = bind.bind_mw.rkey; }), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(work_status_with([](ibv_send_wr& work) { work.opcode = IBV_WR_RDMA_READ; }), IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(same_bytes(slice(place.contents(), 0, 900), Bytes(900, kPoison)));
  EXPECT_TRUE(same_bytes(bytes, Bytes(900)));
  expect_round_trip();
}

TEST_P(Verbs, GrantsTakeTheNicsInTurnButForOneThatHasFailed) {
  client_settings().nics = {"rxe1", "rxe0"};
  client_settings().failback_delay = 1h;
  const Place place = poisoned(1000);
  Bytes sent(1000);
  const auto next_nics = [&] {
    std::string names;
    for (int i = 0; i < 4; ++i) {
      const Grant grant = must(place.region.grant(0, 1000, Permission::write));
      EXPECT_TRUE(succeeds(channel().write(transfer(sent, grant.token())).status));
      names += grant.nic() + " ";
    }
    return names;
  };
  EXPECT_EQ(next_nics(), "rxe1 rxe0 rxe1 rxe0 ");
  const Grant kept = must(place.region.grant(0, 1000, Permission::write));
  std::ignore = place.region.grant(0, 1000, Permission::write);
  must(place.region.grant(0, 1000, Permission::write)).abandon();
  EXPECT_TRUE(fails(kept.renew(), Errc::io_error, "rxe1"));
  EXPECT_EQ(next_nics(), "rxe0 rxe0 rxe0 rxe0 ");
  EXPECT_EQ(client().counters().failovers, 2U);
}

TEST_P(Verbs, GrantsNameTheNicOnTheServersSubnet) {
  const NetworkChange storage_network("ip address add 198.51.100.2/24 dev veth1",
                                      "ip address del 198.51.100.2/24 dev veth1");
  client_settings().nics = {};
  const Place place = poisoned(1000);
  for (int turn = 0; turn < 2; ++turn) {
    const Grant grant = must(place.region.grant(0, 1, Permission::write, {must(parse_address("198.51.100.9"))}));
    EXPECT_EQ(grant.nic(), "rxe1");
    EXPECT_EQ(to_string(must(parse_token(grant.token())).host), "198.51.100.2");
  }
  EXPECT_EQ(client().counters().registrations, 1U);
}

TEST_P(Verbs, APulledCableIsAnErrorAndTheClientFailsOver) {
  client_settings().nics = {"rxe1", "rxe0"};
  client_settings().balancing = Balancing::first_fit;
  client_settings().failback_delay = 0s;
  Bytes sent = random_bytes(kMiB, 2);
  const Place place = poisoned(kMiB);
  const Grant grant = must(place.region.grant(0, kMiB, Permission::write));
  Transfer whole = transfer(sent, grant.token());
  for (int i = 0; i < 48; ++i) ASSERT_TRUE(succeeds(channel().start_write(whole)));
  collect(1);
  const Bytes reused(kMiB, std::byte{0x11});
  {
    const NetworkChange pulled = pull_cable_of_rxe1();
    whole.deadline = Clock::now() + 300ms;
    EXPECT_FALSE(channel().write(whole).status);
    grant.abandon();
    ASSERT_TRUE(succeeds(place.memory.copy_from_host(0, reused)));
    EXPECT_EQ(must(place.region.grant(0, 1, Permission::read)).nic(), "rxe0");
    expect_round_trip();
  }
  // What the server was sending is sent again now, and must find the window closed.
  collect(47);
  EXPECT_TRUE(same_bytes(place.contents(), reused));
  EXPECT_TRUE(eventually([&] { return must(place.region.grant(0, 1, Permission::read)).nic() == "rxe1"; }));
  expect_round_trip();
}

TEST_P(Verbs, AServerWhoseCableIsPulledGoesOnByItsOtherNic) {
  client_settings().nics = {"rxe0"};
  server_settings().nics = {"rxe1", "rxe0"};
  server_settings().timeout = 3s;
  Bytes sent = random_bytes(64 * kKiB, 3);
  const Place place = poisoned(sent.size());
  const Grant grant = must(place.region.grant(0, sent.size(), Permission::write));
  const Transfer whole = transfer(sent, grant.token());
  ASSERT_TRUE(succeeds(channel().write(whole).status));

  std::ranges::reverse(sent);
  const NetworkChange pulled = pull_cable_of_rxe1();
  ASSERT_TRUE(succeeds(channel().write(whole).status));
  EXPECT_TRUE(same_bytes(place.contents(), sent));
  EXPECT_EQ(server().counters().connections, 2U);
}

TEST_P(Verbs, AClientIsFoundWhetherItsArpReplyComesAtOnceOrLate) {
  const std::string ignore = " > /proc/sys/net/ipv4/conf/veth1/arp_ignore";
  const std::string late = "echo 8" + ignore + "; (sleep 0.5; echo 1" + ignore + ") &";
  for (const std::string& delay : {late, std::string(), std::string(), std::string()}) {
    stop_server();
    server_settings().timeout = 20s;
    const NetworkChange forgotten("ip neighbour flush dev veth0; " + delay, "true");
    expect_round_trip();
  }
}

TEST_P(Verbs, FivePercentLossEndsInTheRightBytesOrAnError) {
  server_settings().tuning.ack_timeout = 12;
  expect_round_trip();
  {
    const NetworkChange lossy("tc qdisc add dev sw0 root netem loss 5% && tc qdisc add dev sw1 root netem loss 5%",
                              "tc qdisc del dev sw0 root && tc qdisc del dev sw1 root");
    for (int round = 0; round < 4; ++round) {
      const bool is_write = round % 2 == 0;
      Bytes bytes = random_bytes(32 * kKiB, round);
      const Place place = poisoned(bytes.size());
      const Grant grant = must(place.region.grant(0, bytes.size(), is_write ? Permission::write : Permission::read));
      Transfer whole = transfer(bytes, grant.token());
      whole.deadline = Clock::now() + 2s;
      const Status status = (is_write ? channel().write(whole) : channel().read(whole)).status;
      grant.revoke();
      EXPECT_TRUE(status ? same_bytes(place.contents(), bytes) : fails(status, Errc::deadline_exceeded));
    }
  }
  expect_round_trip();
}

/// TCP's cable can be pulled only where the tests own the network.
class GuestTcp : public PairTest {
 protected:
  void SetUp() override {
    PairTest::SetUp();
    client_settings() = {.transport = Transport::tcp, .address = must(parse_address("127.0.0.1"))};
    server_settings() = {.transport = Transport::tcp, .allow = must(parse_subnets("127.0.0.1"))};
  }
  static NetworkChange lose(const std::string& share) {
    return {"tc qdisc add dev lo root netem loss " + share, "tc qdisc del dev lo root"};
  }
};

TEST_P(GuestTcp, FivePercentLossCostsOnlyTime) {
  server_settings().timeout = 60s;
  expect_round_trip();
  const NetworkChange lossy = lose("5%");
  for (int round = 0; round < 8; ++round) expect_round_trip();
}

TEST_P(GuestTcp, APulledCableIsAnErrorAndNothingLandsOnceItIsBack) {
  expect_round_trip();
  const Place place = poisoned(kMiB);
  const Grant grant = must(place.region.grant(0, kMiB, Permission::write));
  Bytes sent = random_bytes(kMiB, 4);
  Transfer whole = transfer(sent, grant.token());
  {
    const NetworkChange pulled = lose("100%");
    whole.deadline = Clock::now() + 300ms;
    EXPECT_TRUE(ends_with(channel().write(whole), ETIMEDOUT));
  }
  expect_round_trip();
  EXPECT_TRUE(same_bytes(place.contents(), Bytes(kMiB, kPoison)));
}

ON_ARRANGEMENTS(GuestTcp, kRcHost);
ON_ARRANGEMENTS(Verbs, kRcHost);

}  // namespace
}  // namespace headrace::rdma
