// cuObjClient: registration, requests, tokens and their ends.

#include <sys/mman.h>

#include <set>
#include <thread>

#include "compat/cuobject/client/registration.hpp"
#include "cuobject/fixture.hpp"

namespace headrace::test {
namespace {

using testing::HasSubstr;

/// Keeps the token and moves nothing.
Control keep_token(std::string& token, ssize_t answer) {
  return [&token, answer](const Asked& asked) {
    token = asked.token;
    return answer;
  };
}

using CuObjClient = CuObjectTest;
ON_EVERY_TARGET(CuObjClient);

TEST_P(CuObjClient, GetAndPutHonourBothOffsets) {
  constexpr ssize_t kSize = 5 * kMiB + 3;
  Bytes object = random_bytes(6 * kMiB, 1);
  const Memory& memory = registered_poison(6 * kMiB);
  ASSERT_EQ(get(serve(object), memory.data(), kSize, 1001, 77), kSize) << take_lines();
  EXPECT_TRUE(same_bytes(contents_of(memory), poison_with(6 * kMiB, 77, slice(object, 1001, kSize))));

  Bytes copy(5, kPoison);
  ASSERT_EQ(put(serve(copy), memory.buffer(70, 1).data, kSize, 5, 7), kSize) << "from a pointer inside it";
  EXPECT_TRUE(same_bytes(copy, poison_with(5, 5, slice(object, 1001, kSize))));
  EXPECT_EQ(take_lines(), "");
}

TEST_P(CuObjClient, AShortObjectGivesItsLengthAndLeavesTheRestAlone) {
  Bytes object = random_bytes(100, 2);
  const Memory& memory = registered_poison(4096);
  EXPECT_EQ(get(serve(object), memory.data(), 4096), 100);
  EXPECT_TRUE(same_bytes(contents_of(memory), poison_with(4096, 0, object)));
}

TEST_P(CuObjClient, MemoryThatIsNotRegisteredServesForOneCall) {
  Bytes object = random_bytes(1000, 3);
  const Memory memory = poisoned(1010);
  std::string token;
  const Control control = [&](const Asked& asked) { return token = asked.token, serve(object)(asked); };
  EXPECT_EQ(client().cuMemObjGetMaxRequestCallbackSize(memory.data()),
            device().is_gpu() ? CUOBJ_MAX_MEMORY_REG_SIZE : -1);
  EXPECT_EQ(get(control, memory.data(), 1000, 0, 10), 1000);
  EXPECT_EQ(send(Bytes(1000), token), -EIO);
  EXPECT_TRUE(same_bytes(contents_of(memory), poison_with(1010, 10, object)));
}

TEST_P(CuObjClient, RegistrationsBelongToTheProcess) {
  const Memory& memory = registered_poison(4096);
  CUObjOps_t none{};
  cuObjClient other(none);
  EXPECT_EQ(other.cuMemObjGetDescriptor(memory.data(), 4096), CU_OBJ_FAIL);
  EXPECT_EQ(other.cuMemObjGetMaxRequestCallbackSize(memory.data()), 4096);
  EXPECT_EQ(other.cuMemObjGetMaxRequestCallbackSize(memory.buffer(96, 1).data), 4000);
  EXPECT_EQ(other.cuObjGet(nullptr, memory.data(), 1), -EINVAL) << "it has no callback";

  const std::string token = token_for(memory, CUOBJ_GET);
  EXPECT_EQ(other.cuMemObjPutDescriptor(memory.data()), CU_OBJ_SUCCESS);
  EXPECT_EQ(send(Bytes(1), token), -EIO);
  EXPECT_TRUE(same_bytes(contents_of(memory), Bytes(4096, kPoison)));
  EXPECT_EQ(client().cuMemObjGetDescriptor(memory.data(), 4096), CU_OBJ_SUCCESS);
}

TEST_P(CuObjClient, ATokenOutlivesTheCallThatMadeItAndServesItsWindowAgain) {
  const Bytes data = random_bytes(100, 4);
  const Memory& memory = registered_poison(300);
  std::string token;
  ASSERT_EQ(get(keep_token(token, 0), memory.data(), 100, 0, 200), 0) << "as NIXL does";
  EXPECT_EQ(send(data, token), 100);
  EXPECT_TRUE(same_bytes(contents_of(memory), poison_with(300, 200, data)));
  EXPECT_EQ(token_for(memory, CUOBJ_GET, 200), token);
  EXPECT_NE(token_for(memory, CUOBJ_PUT, 200), token);
}

TEST_P(CuObjClient, AfterAFailureNothingLandsAndTheNextRequestWorks) {
  const Memory& memory = registered_poison(100);
  const std::vector<std::pair<ssize_t, ssize_t>> answers = {
      {-1, -1}, {-ENOENT, -ENOENT}, {-ETIMEDOUT, -ETIMEDOUT}, {101, -EIO}, {INT64_MIN, -EIO}};
  std::string token;
  for (const auto& [answer, result] : answers) {
    EXPECT_EQ(get(keep_token(token, answer), memory.data(), 100), result);
    EXPECT_THAT(take_lines(), HasSubstr("cuObjGet: the callback gave " + std::to_string(answer)));
    EXPECT_EQ(send(Bytes(100), token), -EIO);
  }
  const Control throws = [&](const Asked& asked) -> ssize_t { throw std::runtime_error(token = asked.token); };
  EXPECT_EQ(get(throws, memory.data(), 100), -EIO);
  EXPECT_EQ(send(Bytes(100), token), -EIO);
  EXPECT_TRUE(same_bytes(contents_of(memory), Bytes(100, kPoison)));

  Bytes object = random_bytes(100, 5);
  EXPECT_EQ(get(serve(object), memory.data(), 100), 100);
  EXPECT_TRUE(same_bytes(contents_of(memory), object));
}

TEST_P(CuObjClient, AFailureSparesAnotherRequestForTheSameWindow) {
  const Bytes data = random_bytes(100, 6);
  const Memory& memory = registered(data);
  Bytes copy;
  const Control with_a_failure_inside = [&](const Asked& asked) {
    std::string other;
    EXPECT_EQ(put(keep_token(other, -ENOENT), memory.data(), 100), -ENOENT);
    return serve(copy)(asked);
  };
  EXPECT_EQ(put(with_a_failure_inside, memory.data(), 100), 100);
  EXPECT_TRUE(same_bytes(copy, data));
}

TEST_P(CuObjClient, AResetKillsEveryOldToken) {
  const Memory& first = registered_poison(100);
  const Memory& second = registered_poison(100);
  for (const bool by_callback : {false, true}) {
    const std::string bystander = token_for(second, CUOBJ_GET);
    std::string token;
    if (by_callback) {
      EXPECT_EQ(get(keep_token(token, CU_OBJ_RDMA_RESET_TOKEN), first.data(), 100), -EIO);
    } else {
      char* text = nullptr;
      ASSERT_EQ(client().cuMemObjGetRDMAToken(first.data(), 100, 0, CUOBJ_GET, &text), CU_OBJ_SUCCESS);
      token = text;
      EXPECT_EQ(client().cuMemObjPutRDMAToken(text, CU_OBJ_RDMA_RESET_TOKEN), CU_OBJ_SUCCESS);
    }
    EXPECT_EQ(send(Bytes(100), token), -EIO);
    EXPECT_EQ(send(Bytes(100), bystander), -EIO);
  }
  for (const Memory* memory : {&first, &second}) {
    EXPECT_TRUE(same_bytes(contents_of(*memory), Bytes(100, kPoison)));
    EXPECT_EQ(send(Bytes(100), token_for(*memory, CUOBJ_GET)), 100);
  }
}

TEST_P(CuObjClient, WildArgumentsGiveCodesAndCallNothing) {
  const Memory& memory = registered_poison(100);
  void* base = memory.data();
  const Control never = [](const Asked& /*asked*/) { return ADD_FAILURE(), ssize_t{0}; };
  EXPECT_EQ(get(never, nullptr, 1), -EINVAL);
  EXPECT_EQ(put(never, base, 0), -EINVAL);
  EXPECT_EQ(get(never, base, SIZE_MAX), -EINVAL);
  EXPECT_EQ(get(never, base, 1, -1), -EINVAL);
  EXPECT_EQ(get(never, base, 1, 0, -1), -EINVAL);
  EXPECT_EQ(get(never, base, 2, INT64_MAX), -EINVAL);
  EXPECT_EQ(get(never, base, 100, 0, 1), -EINVAL);
  EXPECT_THAT(take_lines(), HasSubstr("ends at byte 101 of 100 that are registered"));

  char elsewhere = 0;
  EXPECT_EQ(client().cuMemObjGetDescriptor(nullptr, 1), CU_OBJ_FAIL);
  EXPECT_EQ(client().cuMemObjGetDescriptor(&elsewhere, 0), CU_OBJ_FAIL);
  EXPECT_EQ(client().cuMemObjGetDescriptor(&elsewhere, SIZE_MAX), CU_OBJ_FAIL);
  EXPECT_EQ(client().cuMemObjPutDescriptor(&elsewhere), CU_OBJ_SUCCESS);
  EXPECT_THAT(take_lines(), HasSubstr("no registration begins at that address"));
  EXPECT_EQ(client().cuMemObjGetMaxRequestCallbackSize(nullptr), -1);

  char* text = nullptr;
  EXPECT_EQ(client().cuMemObjGetRDMAToken(base, 1, 0, CUOBJ_GET, nullptr), CU_OBJ_FAIL);
  EXPECT_EQ(client().cuMemObjGetRDMAToken(base, 1, 0, CUOBJ_INVALID, &text), CU_OBJ_FAIL);
  EXPECT_EQ(client().cuMemObjGetRDMAToken(&elsewhere, 1, 0, CUOBJ_GET, &text), CU_OBJ_FAIL);
  EXPECT_EQ(client().cuMemObjGetRDMAToken(base, 0, 0, CUOBJ_GET, &text), CU_OBJ_FAIL);
  EXPECT_EQ(client().cuMemObjGetRDMAToken(base, 100, 1, CUOBJ_GET, &text), CU_OBJ_FAIL);
  EXPECT_EQ(client().cuMemObjGetRDMAToken(memory.buffer(1, 1).data, 1, SIZE_MAX, CUOBJ_GET, &text), CU_OBJ_FAIL);
  EXPECT_EQ(client().cuMemObjPutRDMAToken(text), CU_OBJ_FAIL);
  ASSERT_EQ(client().cuMemObjGetRDMAToken(base, 1, 99, CUOBJ_GET, &text), CU_OBJ_SUCCESS);
  EXPECT_EQ(client().cuMemObjPutRDMAToken(text), CU_OBJ_SUCCESS);
  EXPECT_EQ(client().cuMemObjPutRDMAToken(text), CU_OBJ_FAIL);
}

TEST_P(CuObjClient, TellsTheKindOfMemory) {
  EXPECT_EQ(cuObjClient::getMemoryType(poisoned(1).data()),
            device().is_gpu() ? CUOBJ_MEMORY_CUDA_DEVICE : CUOBJ_MEMORY_SYSTEM);
  EXPECT_EQ(cuObjClient::getMemoryType(this), CUOBJ_MEMORY_SYSTEM);
  EXPECT_EQ(cuObjClient::getMemoryType(nullptr), CUOBJ_MEMORY_INVALID);
}

TEST_P(CuObjClient, ThreadsShareAClientAndAServer) {
  constexpr loff_t kEach = 70001;
  constexpr loff_t kThreads = 8;
  Bytes object = random_bytes(kThreads * kEach, 7);
  const Memory& memory = registered_poison(object.size());
  rdma_buffer* buffer = server().registerBuffer(object.data(), object.size());
  {
    std::vector<std::jthread> threads;
    for (loff_t at = 0; at < kThreads * kEach; at += kEach) {
      threads.emplace_back([&, at] {
        const uint16_t channel = server().allocateChannelId();
        const Control control = [&](const Asked& asked) {
          return server().handleGetObject("key", buffer, start_of(asked.token), asked.size, asked.token, channel,
                                          asked.offset);
        };
        for (int round = 0; round < 5; ++round) EXPECT_EQ(get(control, memory.data(), kEach, at, at), kEach);
        server().freeChannelId(channel);
      });
    }
  }
  server().deRegisterBuffer(buffer);
  EXPECT_TRUE(same_bytes(contents_of(memory), object));
}

using CuObjGpuClient = CuObjectTest;
ON_EVERY_GPU(CuObjGpuClient);

TEST_P(CuObjGpuClient, EveryRequestWaitsForTheDefaultStream) {
  const Memory& memory = registered_poison(kMiB);
  for (const std::byte value : {std::byte{1}, std::byte{2}, std::byte{3}}) {
    const auto gate = gpu().close_gate(nullptr);
    gpu().fill_async(memory.data(), value, kMiB, nullptr);
    std::atomic<bool> is_open = false;
    const std::jthread opener([&] {
      for (int i = 0; i < 1000; ++i) std::this_thread::yield();
      is_open = true;
      gate->open();
    });
    Bytes copy;
    const Control control = [&](const Asked& asked) {
      EXPECT_TRUE(is_open);
      return serve(copy)(asked);
    };
    EXPECT_EQ(put(control, memory.data(), kMiB), ssize_t{kMiB});
    EXPECT_TRUE(same_bytes(copy, Bytes(kMiB, value)));
  }
}

TEST_P(CuObjGpuClient, ARangeCannotLeaveItsAllocation) {
  const Memory memory = poisoned(4096);
  Bytes object(1);
  EXPECT_EQ(client().cuMemObjGetDescriptor(memory.data(), kGiB), CU_OBJ_FAIL);
  EXPECT_LT(get(serve(object), memory.data(), 1, 0, kGiB), 0);
  EXPECT_THAT(take_lines(), HasSubstr("the GPU allocation has"));
}

using CuObjHostClient = CuObjectTest;
ON_ONE_TARGET(CuObjHostClient, Target::host);

TEST_P(CuObjHostClient, NineGibAreSplitOverThreeCallbacks) {
  constexpr size_t kSize = 9 * kGiB;
  constexpr size_t kMost = CUOBJ_MAX_MEMORY_REG_SIZE;
  void* mapped = mmap(nullptr, kSize + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) GTEST_SKIP() << "this process may not map 9 GiB";
  auto* memory = static_cast<char*>(mapped);
  ASSERT_EQ(client().cuMemObjGetDescriptor(memory, kSize + 1), CU_OBJ_SUCCESS);
  EXPECT_EQ(client().cuMemObjGetMaxRequestCallbackSize(memory), ssize_t{kMost});

  // Only the last byte of each window moves, so the rest is never paged in.
  char mark = 'x';
  rdma_buffer* buffer = server().registerBuffer(&mark, 1);
  std::vector<std::array<size_t, 3>> windows;
  std::string first_token;
  const Control control = [&](const Asked& asked) {
    windows.push_back({static_cast<size_t>(asked.memory - memory), asked.size, static_cast<size_t>(asked.offset)});
    if (first_token.empty()) first_token = asked.token;
    EXPECT_EQ(server().handleGetObject("key", buffer, start_of(asked.token) + asked.size - 1, 1, asked.token), 1);
    return static_cast<ssize_t>(asked.size);
  };
  EXPECT_EQ(get(control, memory, kSize, 5, 1), ssize_t{kSize});
  EXPECT_EQ(windows,
            (decltype(windows){
                {1, kMost, 5}, {1 + kMost, kMost, 5 + kMost}, {1 + 2 * kMost, kSize - 2 * kMost, 5 + 2 * kMost}}));
  EXPECT_EQ((std::string{memory[kMost], memory[2 * kMost], memory[kSize]}), "xxx");

  EXPECT_EQ(get([](const Asked& asked) { return asked.offset == 0 ? ssize_t{kMost} : 7; }, memory, kSize),
            ssize_t{kMost + 7});
  EXPECT_EQ(get([](const Asked& asked) { return asked.offset == 0 ? ssize_t{kMost} : -EIO; }, memory, kSize, 0, 1),
            -EIO);
  EXPECT_EQ(send(Bytes(1), first_token), -EIO) << "the windows before the one that failed are closed too";
  server().deRegisterBuffer(buffer);
  client().cuMemObjPutDescriptor(memory);
  munmap(mapped, kSize + 1);
}

TEST_P(CuObjHostClient, WithMultipathOnANetworkFaultIsTriedAgainWithANewToken) {
  write_json(
      R"({"properties": {"rdma_multipath_enabled": true, "rdma_io_retry_count": 2, "rdma_io_retry_delay_ms": 0}})");
  const Memory& memory = registered_poison(10);
  Bytes object = random_bytes(10, 8);
  std::set<std::string> tokens;
  const auto failing = [&](size_t times, ssize_t answer) -> Control {
    tokens.clear();
    return [&, times, answer](const Asked& asked) {
      for (const std::string& old : tokens) EXPECT_EQ(send(Bytes(10), old), -EIO);
      tokens.insert(asked.token);
      return tokens.size() <= times ? answer : serve(object)(asked);
    };
  };
  EXPECT_EQ(get(failing(2, -ETIMEDOUT), memory.data(), 10), 10);
  EXPECT_TRUE(same_bytes(contents_of(memory), object));
  EXPECT_EQ(get(failing(9, -ECONNRESET), memory.data(), 10), -ECONNRESET);
  EXPECT_EQ(tokens.size(), 3U);
  EXPECT_EQ(get(failing(9, -ENOENT), memory.data(), 10), -ENOENT);
  EXPECT_EQ(tokens.size(), 1U);
}

TEST_P(CuObjHostClient, OnlyTheOldestIdleTokensMakeRoomForNewOnes) {
  constexpr size_t kMost = cuobject::Registration::kMostGrants;
  const Memory& memory = registered_poison(kMost + 2);
  char* held = nullptr;
  ASSERT_EQ(client().cuMemObjGetRDMAToken(memory.data(), 1, 0, CUOBJ_GET, &held), CU_OBJ_SUCCESS);
  const std::string oldest = token_for(memory, CUOBJ_GET, 1, 1);
  const std::string next = token_for(memory, CUOBJ_GET, 2, 1);
  for (size_t offset = 3; offset < kMost + 2; ++offset) token_for(memory, CUOBJ_GET, offset, 1);
  EXPECT_EQ(send(Bytes(1), held), 1);
  EXPECT_EQ(send(Bytes(1), oldest), -EIO);
  EXPECT_EQ(send(Bytes(1), next), 1);
}

TEST_P(CuObjHostClient, AForkedChildRegistersAnewAndLeavesItsParentsTokensAlone) {
  SKIP_WHERE_FORKS_CANNOT_HAVE_THREADS();
  const Memory& memory = registered_poison(10);
  const std::string token = token_for(memory, CUOBJ_GET);
  EXPECT_TRUE(passes_in_child([&] {
    ASSERT_EQ(client().cuMemObjGetDescriptor(memory.data(), 10), CU_OBJ_SUCCESS);
    EXPECT_EQ(send(Bytes(10), token_for(memory, CUOBJ_GET)), 10);
    EXPECT_TRUE(same_bytes(contents_of(memory), Bytes(10)));
    client().cuMemObjPutDescriptor(memory.data());
  }));
  EXPECT_TRUE(same_bytes(contents_of(memory), Bytes(10, kPoison)));
  EXPECT_EQ(send(Bytes(10), token), 10);
}

}  // namespace
}  // namespace headrace::test
