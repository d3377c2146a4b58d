// Errors that only the kernel's log tells of.

#include <fmt/format.h>

#include "doctor/fabric/kinds.hpp"
#include "doctor/fabric/rules/evidence.hpp"
#include "doctor/fabric/rules/rules.hpp"
#include "doctor/fabric/words.hpp"

namespace headrace::doctor::fabric {
namespace {

struct LoggedError {
  std::string_view what;
  Severity severity;       ///< While it is recent. After that it is a note.
  std::string_view cause;  ///< With {} for the subject.
  std::string_view next;
};

constexpr LoggedError kNicError{event::kNicError, Severity::warning,
                                "the driver of {} reported trouble with the adapter",
                                "check its firmware, its cooling and its transceiver"};
constexpr LoggedError kMediumError{event::kMediumError, Severity::fault, "{} has blocks that cannot be read or written",
                                   kReplaceDrive};
constexpr LoggedError kControllerFailed{
    event::kControllerFailed, Severity::fault, "the controller {} stopped answering",
    "check its seating, power and firmware, and try with its power saving (APST) off"};
constexpr LoggedError kCommandTimeout{event::kCommandTimeout, Severity::warning, "commands to {} timed out",
                                      "over a fabric, check the path and the target's load; else the drive's firmware"};
constexpr LoggedError kLnetError{event::kLnetError, Severity::warning,
                                 "the {} client logged network errors or an eviction",
                                 "lnetctl net show -v 3, and the error counters of the links"};
constexpr LoggedError kIoError{event::kIoError, Severity::fault, "I/O on {} failed",
                               "see what the log has just before: a lost path, a reset or a medium error"};
constexpr LoggedError kRaidMemberFailed{event::kRaidMemberFailed, Severity::warning, "a member of the array {} failed",
                                        "cat /proc/mdstat, and replace the member or restore the path to it"};
constexpr LoggedError kFileSystemError{event::kFileSystemError, Severity::fault, "the file system on {} met an error",
                                       "mend the device first; then unmount the file system and check it"};
constexpr LoggedError kPcieError{event::kPcieError, Severity::warning,
                                 "{} had a PCIe error that could not be corrected",
                                 "reseat the card, and check its riser"};
constexpr LoggedError kDmaFault{
    event::kDmaFault, Severity::warning, "the IOMMU blocked a transfer by {}",
    "a peer-to-peer transfer through a translating IOMMU does this; so does a driver's bug"};
constexpr LoggedError kGpuLost{event::kGpuLost, Severity::fault, "the GPU {} fell off the bus",
                               "check its power, cooling and seating, then power-cycle the host"};
constexpr LoggedError kGpuError{
    event::kGpuError, Severity::warning, "the driver reported an Xid error for the GPU {}",
    "look up the number in NVIDIA's list: some mean a program's bug, and others failed hardware"};

template <const LoggedError& Error>
void logged(const Thing& /*whole*/, const Case& c) {
  for (const auto& [name, history] : histories(c.facts, {Error.what})) {
    Finding finding{.severity = is_recent(*history.back()) ? Error.severity : Severity::note,
                    .cause = fmt::format(fmt::runtime(Error.cause), name.empty() ? "a device" : name),
                    .evidence = quote(history),
                    .next = std::string(Error.next),
                    .subject = history.back()->subject};
    // A path's own device, nvme0c1n1, is hidden: its controller is the hop that shows.
    if (finding.subject.kind == kind::kBlock && fits(name, "nvme*c*n*")) {
      finding.also.push_back({std::string(kind::kNvmeController), nvme_controller_of(name)});
    }
    c.report(std::move(finding));
  }
}

void server_silent(const Thing& /*whole*/, const Case& c) {
  ByName<std::vector<Subject>> mounts_of;
  for (const Thing* client : c.facts.all(kind::kNfs)) {
    mounts_of[std::string(client->text("server"))].push_back({std::string(kind::kMount), client->name()});
  }
  for (const auto& [name, history] : histories(c.facts, {event::kServerSilent, event::kServerBack})) {
    const Event& last = *history.back();
    const bool is_back = last.what == event::kServerBack;
    if (is_back && history.size() == 1) continue;  // Lustre says "restored" at the first connection too.
    c.report({.severity = !is_recent(last) ? Severity::note
                          : is_back        ? Severity::warning
                                           : Severity::fault,
              .cause = fmt::format("the server {} stopped answering{}", name, is_back ? " for a while" : ""),
              .evidence = quote(history),
              .next = "compare the time with the logs of the server and the switches",
              .subject = last.subject,
              .also = mounts_of[name]});
  }
}

}  // namespace

void add_log_rules(std::vector<Rule>& rules) {
  rules.insert(rules.end(), {{"log.nic-error", Layer::nic, "", logged<kNicError>},
                             {"log.medium-error", Layer::drive, "", logged<kMediumError>},
                             {"log.controller-failed", Layer::drive, "", logged<kControllerFailed>},
                             {"log.server-silent", Layer::transport, "", server_silent},
                             {"log.command-timeout", Layer::transport, "", logged<kCommandTimeout>},
                             {"log.lnet-error", Layer::transport, "", logged<kLnetError>},
                             {"log.io-error", Layer::file_system, "", logged<kIoError>},
                             {"log.raid-member-failed", Layer::file_system, "", logged<kRaidMemberFailed>},
                             {"log.file-system-error", Layer::file_system, "", logged<kFileSystemError>},
                             {"log.pcie-error", Layer::pcie, "", logged<kPcieError>},
                             {"log.dma-fault", Layer::pcie, "", logged<kDmaFault>},
                             {"log.gpu-lost", Layer::gpu, "", logged<kGpuLost>},
                             {"log.gpu-error", Layer::gpu, "", logged<kGpuError>}});
}

}  // namespace headrace::doctor::fabric
