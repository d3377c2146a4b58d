// What the engine itself says. It starts CUDA, which may be slow or hang.

#include "headrace/engine.hpp"

#include "doctor/frame/kinds.hpp"
#include "doctor/platform/collect/collectors.hpp"

namespace headrace::doctor::platform {

void collect_engine(const Host& host, const Brief& brief, Facts& facts) {
  if (!host.live) return;
  Thing& self = the(facts, kind::kHost);
  const Result<Engine> engine = Engine::shared();
  if (!engine) {
    self.set("engine_error", engine.error().message);
    return;
  }
  self.set("cache_policy", to_string(engine->settings().cache)).set("peer_policy", to_string(engine->settings().peer));
  const Status ring = engine->io_uring_status();
  self.set("io_uring", ring ? "yes" : ring.error().message);

  const Result<std::vector<GpuInfo>> gpus = engine->gpus();
  self.set("cuda", !gpus ? gpus.error().message : gpus->empty() ? "CUDA shows no GPU" : "yes");
  if (!gpus || gpus->empty()) return;
  for (const GpuInfo& info : *gpus) {
    Thing& gpu = facts.thing(kind::kGpu, info.pci_address).set("model", info.name).set("cuda", to_string(info.device));
    gpu.set("memory_mib", std::to_string(info.memory_bytes >> 20));
  }
  // A GPU offers its memory to P2PDMA only now that CUDA has started.
  collect_routes(host, brief, facts);
  collect_file(host, brief, facts);
  if (const Result<File> file = File::open(brief.path)) {
    const Status served = engine->peer_status(*file);
    facts.thing(kind::kFile, brief.path).set("peer", served ? "yes" : served.error().message);
  }
}

}  // namespace headrace::doctor::platform
