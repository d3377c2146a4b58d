#include "support/engine_fixture.hpp"

#include "support/sim_gpu.hpp"

namespace headrace::test {

void EngineTest::SetUp() {
  if (GetParam() == Target::simulated_gpu) use_gpu(std::make_unique<SimGpu>());
  if (GetParam() != Target::real_gpu) return;
  Result<std::unique_ptr<GpuRig>> real = make_real_gpu();
  if (!real) GTEST_SKIP() << real.error().message;
  use_gpu(std::move(*real));
}

void EngineTest::TearDown() {
  faults_.stalled_descriptor = -1;
  stop_engine();
  EXPECT_EQ(faults_.in_flight, 0);
}

void EngineTest::use_gpu(std::unique_ptr<GpuRig> rig) {
  stop_engine();
  rig_ = std::move(rig);
  rig_->make_current();
  machine_.driver = rig_->driver();
}

IoFaults& EngineTest::inject_io_faults() {
  machine_.wrap_queue = [this](os::IoQueue& inner) { return make_faulty_queue(inner, faults_); };
  return faults_;
}

const Engine& EngineTest::engine() {
  if (!engine_) engine_ = must(Engine::create(settings_, machine_));
  return *engine_;
}

Memory EngineTest::memory_with(const Bytes& contents) {
  Memory memory = must(engine().allocate(device(), contents.size()));
  EXPECT_TRUE(succeeds(memory.copy_from_host(0, contents)));
  return memory;
}

File EngineTest::file_with(const Bytes& contents, const OpenOptions& options) {
  return must(File::open(scratch_.put("file" + std::to_string(files_++), contents), options));
}

Bytes contents_of(const Memory& memory) {
  Bytes bytes(memory.size());
  EXPECT_TRUE(succeeds(memory.copy_to_host(0, bytes)));
  return bytes;
}

Bytes poison_with(size_t size_bytes, size_t offset, const Bytes& patch) {
  Bytes bytes(size_bytes, kPoison);
  splice(bytes, offset, patch);
  return bytes;
}

std::string name_of(const testing::TestParamInfo<Target>& info) {
  return info.param == Target::host ? "Host" : info.param == Target::simulated_gpu ? "SimulatedGpu" : "RealGpu";
}

}  // namespace headrace::test
