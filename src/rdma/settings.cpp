#include "headrace/rdma/settings.hpp"

#include <cerrno>

#include "base/duration.hpp"
#include "base/settings_reader.hpp"
#include "base/text.hpp"
#include "headrace/rdma/client.hpp"
#include "rdma/ip.hpp"
#include "rdma/lists.hpp"

namespace headrace::rdma {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kLongestTimeout = 24h;

Error bad_setting(std::string message) { return {Errc::invalid_argument, std::move(message), EINVAL}; }

template <typename Option>
Result<Option> parse_option(std::string_view text, std::initializer_list<Option> options, std::string names = {}) {
  for (const Option option : options) {
    if (normalise(text) == normalise(to_string(option))) return option;
    names.append(names.empty() ? "" : ", ").append(to_string(option));
  }
  return bad_setting("'" + std::string(text) + "' is none of " + names);
}

Result<std::vector<std::string>> parse_names(std::string_view text) {
  return parse_list<std::string>(text, [](std::string_view name) -> Result<std::string> { return std::string(name); });
}

Result<std::vector<Detour>> parse_detours(std::string_view text) { return parse_list(text, parse_detour); }

Result<std::chrono::milliseconds> parse_timeout(std::string_view text) {
  return parse_duration(text, 1ms, kLongestTimeout);
}

Status check_timeout(std::chrono::milliseconds timeout) {
  return timeout > 0ms && timeout <= kLongestTimeout ? Status() : bad_setting("the timeout must be from 1 ms to a day");
}

}  // namespace

std::string_view to_string(Transport transport) {
  switch (transport) {
    case Transport::tcp: return "tcp";
    case Transport::rc: return "rc";
    case Transport::dc: return "dc";
  }
  return "unknown";
}

std::string_view to_string(Balancing policy) {
  switch (policy) {
    case Balancing::first_fit: return "FirstFit";
    case Balancing::max_min_fit: return "MaxMinFit";
    case Balancing::round_robin: return "RoundRobin";
    case Balancing::round_robin_max_min: return "RoundRobinMaxMin";
    case Balancing::randomized: return "Randomized";
  }
  return "unknown";
}

std::string_view to_string(Detour detour) {
  switch (detour) {
    case Detour::gpu_mem_nvlinks: return "GPU_MEM_NVLINKS";
    case Detour::gpu_mem: return "GPU_MEM";
    case Detour::sys_mem: return "SYS_MEM";
    case Detour::p2p: return "P2P";
  }
  return "unknown";
}

std::string_view to_string(Path path) {
  switch (path) {
    case Path::host: return "host";
    case Path::dma_buf: return "dma-buf";
    case Path::peermem: return "peermem";
    case Path::gpu_hop: return "gpu-hop";
    case Path::staged: return "staged";
  }
  return "unknown";
}

Result<std::optional<Transport>> parse_transport(std::string_view text) {
  if (normalise(text) == "auto") return std::nullopt;
  const Result<Transport> transport = parse_option(text, {Transport::tcp, Transport::rc, Transport::dc}, "auto");
  if (!transport) return transport.error();
  return *transport;
}

Result<Balancing> parse_balancing(std::string_view text) {
  using enum Balancing;
  return parse_option(text, {first_fit, max_min_fit, round_robin, round_robin_max_min, randomized});
}

Result<Detour> parse_detour(std::string_view text) {
  using enum Detour;
  return parse_option(text, {gpu_mem_nvlinks, gpu_mem, sys_mem, p2p});
}

Result<ClientSettings> ClientSettings::with_environment() const {
  return SettingsReader(*this)
      .read("HEADRACE_RDMA_TRANSPORT", parse_transport, &ClientSettings::transport)
      .read("HEADRACE_RDMA_NICS", parse_names, &ClientSettings::nics)
      .read("HEADRACE_RDMA_ADDRESS", parse_address, &ClientSettings::address)
      .read("HEADRACE_RDMA_BALANCING", parse_balancing, &ClientSettings::balancing)
      .read("HEADRACE_RDMA_ROUTING", parse_detours, &ClientSettings::routing)
      .read("HEADRACE_RDMA_TIMEOUT", parse_timeout, &ClientSettings::timeout)
      .result();
}

Status ClientSettings::validate() const {
  if (address && (*address == Address() || *address == ipv4(0, 0, 0, 0))) {
    return bad_setting("a token needs one address that servers can reach, and not " + to_string(*address));
  }
  if (max_connections == 0) return bad_setting("a client must take at least one connection");
  if (failback_delay < 0ms || failback_delay > kLongestTimeout) {
    return bad_setting("the failback delay must be from 0 to a day");
  }
  return check_timeout(timeout);
}

Result<ServerSettings> ServerSettings::with_environment() const {
  return SettingsReader(*this)
      .read("HEADRACE_RDMA_TRANSPORT", parse_transport, &ServerSettings::transport)
      .read("HEADRACE_RDMA_NICS", parse_names, &ServerSettings::nics)
      .read("HEADRACE_RDMA_ALLOW", parse_subnets, &ServerSettings::allow)
      .read("HEADRACE_RDMA_TIMEOUT", parse_timeout, &ServerSettings::timeout)
      .result();
}

Status ServerSettings::validate() const {
  if (queue_depth == 0) return bad_setting("the queue depth must be at least 1");
  if (poll_delay < 0ns) return bad_setting("the poll delay must not be negative");
  if (tuning.ack_timeout > 31) return bad_setting("the ack timeout must be from 0 to 31");
  if (tuning.retry_count > 7) return bad_setting("the retry count must be from 0 to 7");
  if (tuning.service_level > 15) return bad_setting("the service level must be from 0 to 15");
  if (tuning.max_pieces == 0) return bad_setting("a work request must take at least one piece");
  return check_timeout(timeout);
}

}  // namespace headrace::rdma
