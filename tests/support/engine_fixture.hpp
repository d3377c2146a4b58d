#pragma once

#include <gtest/gtest.h>

#include <optional>

#include "headrace/engine.hpp"
#include "io/machine.hpp"
#include "support/faulty_queue.hpp"
#include "support/gpu_rig.hpp"
#include "support/scratch.hpp"

namespace headrace::test {

enum class Target { host, simulated_gpu, real_gpu };

inline constexpr std::byte kPoison{0xEE};

/// With slots of 64 KiB, a megabyte crosses every boundary that the engine has.
inline constexpr io::Geometry kTinyGeometry{.slot_bytes = 64 * kKiB, .max_slots = 12, .small_read_bytes = 8 * kKiB};

/// An engine on one kind of memory. Tests may change settings() and machine() until they first use engine().
class EngineTest : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override;
  void TearDown() override;

  Settings& settings() { return settings_; }
  io::Machine& machine() { return machine_; }
  /// Sends all file I/O through faulty queues.
  IoFaults& inject_io_faults();
  void use_gpu(std::unique_ptr<GpuRig> rig);

  const Engine& engine();
  /// The next engine() is a new one.
  void stop_engine() { engine_.reset(); }
  GpuRig& gpu() { return *rig_; }
  Device device() const { return rig_ ? Device::cuda(0) : Device::cpu(); }
  Route route(Route on_gpu) const { return rig_ ? on_gpu : Route::host; }
  const Scratch& scratch() const { return scratch_; }

  Memory memory_with(const Bytes& contents);
  Memory poisoned(size_t size_bytes) { return memory_with(Bytes(size_bytes, kPoison)); }
  File file_with(const Bytes& contents, const OpenOptions& options = {.access = Access::read_write});

 private:
  Scratch scratch_;
  size_t files_ = 0;
  std::unique_ptr<GpuRig> rig_;
  IoFaults faults_;
  Settings settings_{.threads = 4};  // Whatever the machine, there are workers to race with.
  io::Machine machine_{.driver = gpu::absent_driver("this test uses no GPU")};
  std::optional<Engine> engine_;
};

Bytes contents_of(const Memory& memory);
/// `size_bytes` of poison, with `patch` at `offset`.
Bytes poison_with(size_t size_bytes, size_t offset, const Bytes& patch);
std::string name_of(const testing::TestParamInfo<Target>& info);

#define ON_EVERY_TARGET(Suite) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(Target::host, Target::simulated_gpu, Target::real_gpu), name_of)
#define ON_EVERY_GPU(Suite) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(Target::simulated_gpu, Target::real_gpu), name_of)
#define ON_ONE_TARGET(Suite, target) INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(target), name_of)

#define SKIP_WITHOUT_DIRECT_IO() \
  if (!scratch().has_direct_io()) GTEST_SKIP() << scratch().folder() << " has no direct I/O; set HEADRACE_TEST_DIR"

}  // namespace headrace::test
