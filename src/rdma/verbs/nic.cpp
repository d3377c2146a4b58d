#include "rdma/verbs/nic.hpp"

#include <cerrno>

#include "base/text.hpp"
#include "os/fork.hpp"
#include "rdma/verbs/cm_id.hpp"

namespace headrace::rdma::verbs {
namespace {

/// An address, and the port that the connection manager finds behind it.
struct Binding {
  Interface interface;
  ibv_context* context = nullptr;
  uint8_t port = 0;

  bool answers_to(const std::string& entry) const {
    const std::string device = context->device->name;
    return entry == device || entry == device + ":" + std::to_string(port) || interface.answers_to(entry);
  }
};

Error no_rdma(std::string why) { return {Errc::unsupported, std::move(why), EPROTONOSUPPORT}; }

/// librdmacm opens each device once in a process, and a child does not inherit the mappings that belong to it.
bool devices_are_inherited() {
  static constinit std::atomic<uint32_t> opened_in = 0;
  uint32_t before = 0;
  return !opened_in.compare_exchange_strong(before, os::fork_generation()) && before != os::fork_generation();
}

Result<std::vector<Binding>> find_bindings(const Api& api, const std::vector<Interface>& interfaces) {
  std::vector<Binding> bindings;
  for (const Interface& interface : interfaces) {
    if (is_loopback(interface.address())) continue;
    const Result<CmId> id = CmId::make(api);
    if (!id) return id.error();
    if (!id->bind({interface.address()}) || id->get()->verbs == nullptr) continue;
    bindings.push_back({interface, id->get()->verbs, id->get()->port_num});
  }
  return bindings;
}

std::vector<Binding> select_bindings(const std::vector<Binding>& all, std::span<const std::string> entries) {
  if (entries.empty()) return all;
  std::vector<Binding> selected;
  for (const std::string& entry : entries) {
    std::ranges::copy_if(all, std::back_inserter(selected), [&](const Binding& one) { return one.answers_to(entry); });
  }
  return selected;
}

Status add_binding(const Api& api, const Binding& binding, Nics& nics) {
  std::shared_ptr<const Adapter> adapter;
  for (const std::unique_ptr<Nic>& nic : nics) {
    if (nic->adapter().context() != binding.context) continue;
    adapter = nic->adapter().shared_from_this();
    if (nic->port() != binding.port) continue;
    nic->add(binding.interface);
    return {};
  }
  if (!adapter) {
    Result<std::shared_ptr<const Adapter>> opened = Adapter::open(api, binding.context);
    if (!opened) return opened.error();
    adapter = std::move(*opened);
  }
  nics.emplace_back(std::make_unique<Nic>(std::move(adapter), binding.port))->add(binding.interface);
  return {};
}

}  // namespace

std::string Nic::name() const { return adapter_->name() + (port_ == 1 ? "" : ":" + std::to_string(port_)); }

bool Nic::is_up() const { return Clock::now() < ask_again_.load() ? was_up_.load() : is_up_now(); }

bool Nic::is_up_now() const {
  const Result<ibv_port_attr> attributes = adapter_->query_port(port_);
  const bool up = attributes && attributes->state == IBV_PORT_ACTIVE;
  was_up_ = up;
  ask_again_ = Clock::now() + std::chrono::seconds(1);
  return up;
}

std::vector<std::string> names_of(const Nics& nics) {
  std::vector<std::string> names;
  for (const std::unique_ptr<Nic>& nic : nics) names.push_back(nic->name());
  return names;
}

Result<Nics> open_nics(const Machine& machine, std::span<const std::string> entries) {
  const std::vector<std::string> devices = machine.system_files.list("/sys/class/infiniband");
  if (devices.empty()) return no_rdma("there is no RDMA device");
  const Result<Api> api = machine.load_verbs();
  if (!api) return api.error();
  if (devices_are_inherited()) return no_rdma("this process was forked from one that had opened the RDMA devices");

  const Result<std::vector<Binding>> all = find_bindings(*api, machine.interfaces());
  if (!all) return no_rdma(all.error().message);
  if (all->empty()) return no_rdma("no RDMA device (" + join(devices) + ") has an IP address that rdma_cm can use");
  Nics nics;
  for (const Binding& binding : select_bindings(*all, entries)) {
    if (const Status added = add_binding(*api, binding, nics); !added) return no_rdma(added.error().message);
  }
  if (nics.empty()) {
    return no_rdma("none of " + join(entries) + " is an RDMA NIC with an IP address");
  }
  if (std::ranges::none_of(nics, &Nic::is_up)) return no_rdma("no RDMA port is up (" + join(names_of(nics)) + ")");
  return nics;
}

}  // namespace headrace::rdma::verbs
