#include "rdma/client/passage.hpp"

#include <cerrno>

#include "base/align.hpp"
#include "base/text.hpp"

namespace headrace::rdma {
namespace {

Result<Passage> open_straight(const PassageSite& site) {
  const auto attempt = [&](bool writable) {
    return site.registrar.register_memory(site.adapter, site.bytes, site.lanes ? site.lanes->context.get() : nullptr,
                                          rc_access(site.adapter, writable));
  };
  const Result<Registration> writable = attempt(true);
  if (writable) return Passage{.path = writable->path, .key = writable->key};
  if (!site.lanes && writable.error().system_error == EFAULT) {
    if (const Result<Registration> readable = attempt(false)) {
      return Passage{.path = Path::host, .key = readable->key, .writable = false};
    }
  }
  return writable.error();
}

/// Borrows a relay and registers it, so that what would fail in the middle of a request fails here, with its cause.
Result<Passage> open_relayed(const PassageSite& site, Passage passage, const StopCondition& stop) {
  const Result<std::unique_ptr<Relay>> relay = borrow_relay(site.relays, site.lanes, passage, address_of(&site), stop);
  if (!relay) return relay.error();
  const Result<const ibv_mr*> key = (*relay)->key_on(site.adapter);
  if (!key) return key.error();
  return passage;
}

Result<Passage> open_step(const PassageSite& site, const Step& step, const StopCondition& stop) {
  if (step.detour == Detour::p2p) return open_straight(site);
  std::string reason =
      site.adapter.name() + " is under another PCIe root port, so " + std::string(to_string(step.detour));
  if (step.detour == Detour::sys_mem) return open_relayed(site, {.reason = reason + " applies"}, stop);
  reason += " goes through " + to_string(Device::cuda(step.via));
  return open_relayed(site, {.path = Path::gpu_hop, .reason = reason, .via = step.via}, stop);
}

}  // namespace

Result<Passage> open_passage(const PassageSite& site, std::span<const Step> steps, const StopCondition& stop) {
  std::vector<std::string> failures;
  for (const Step& step : steps) {
    Result<Passage> passage = open_step(site, step, stop);
    if (passage) return passage;
    failures.push_back((steps.size() > 1 ? std::string(to_string(step.detour)) + ": " : "") + passage.error().message);
  }
  const std::string reason = "the NIC cannot reach the memory: " + join(failures, "; ");
  Result<Passage> staged = open_relayed(site, {.reason = reason}, stop);
  return staged ? staged : within(reason + "; nor can it be staged", staged.error());
}

Result<std::unique_ptr<Relay>> borrow_relay(RelayDepot& relays, const std::shared_ptr<GpuLanes>& lanes,
                                            const Passage& passage, uint64_t borrower, const StopCondition& stop) {
  return passage.path == Path::gpu_hop ? relays.through_gpu(lanes, passage.via)
                                       : relays.through_host(lanes, borrower, stop);
}

}  // namespace headrace::rdma
