#include "rdma/choice.hpp"

#include <cerrno>

#include "base/text.hpp"
#include "rdma/verbs/dc.hpp"

namespace headrace::rdma {
namespace {

constexpr const char* kAskedFor = "the settings ask for it";

Error cannot_force(Transport transport, const std::string& why) {
  return {Errc::unsupported, "cannot use the " + std::string(to_string(transport)) + " transport: " + why,
          EPROTONOSUPPORT};
}

/// True if any NIC passes.
bool test_for_dc(Equipment& equipment) {
  std::vector<std::string> failures;
  for (size_t i = 0; i < equipment.nics.size(); ++i) {
    const verbs::Nic& nic = *equipment.nics[i];
    const Status passed = nic.is_up() ? verbs::dc_self_test(nic) : Error{.message = "it is down"};
    equipment.has_dc[i] = passed.ok();
    if (!passed) failures.push_back(nic.name() + ": " + passed.error().message);
  }
  if (failures.size() < equipment.nics.size()) return true;
  equipment.why_no_dc = join(failures, "; ");
  return false;
}

}  // namespace

Result<Equipment> choose_equipment(const Machine& machine, std::optional<Transport> forced,
                                   std::span<const std::string> nics, DcUse dc_use) {
  if (forced == Transport::tcp) return Equipment{{Transport::tcp, kAskedFor}};
  Result<verbs::Nics> opened = verbs::open_nics(machine, nics);
  if (!opened && forced) return cannot_force(*forced, opened.error().message);
  if (!opened) return Equipment{{Transport::tcp, opened.error().message}};

  Equipment equipment{{Transport::rc, "an RDMA port is up"}, std::move(*opened)};
  equipment.has_dc.resize(equipment.nics.size());
  if (forced) dc_use = forced == Transport::dc ? DcUse::preferred : DcUse::unwanted;
  const bool has_dc = dc_use != DcUse::unwanted && test_for_dc(equipment);
  if (!has_dc && forced == Transport::dc) return cannot_force(Transport::dc, equipment.why_no_dc);

  Choice& choice = equipment.choice;
  if (has_dc && dc_use == DcUse::preferred) {
    choice = {Transport::dc, "it is preferred, and its self-test passed"};
    for (size_t i = 0; i < equipment.nics.size(); ++i) {
      if (!equipment.has_dc[i]) equipment.nics[i].reset();
    }
    std::erase(equipment.nics, nullptr);
    equipment.has_dc.assign(equipment.nics.size(), true);
  } else if (dc_use != DcUse::unwanted) {
    choice.reason += has_dc ? ", and DC works too" : ", but DC does not work (" + equipment.why_no_dc + ")";
  }
  if (forced) choice.reason = kAskedFor;
  choice.nics = verbs::names_of(equipment.nics);
  return equipment;
}

}  // namespace headrace::rdma
