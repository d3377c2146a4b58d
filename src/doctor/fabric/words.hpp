#pragma once

#include <string>
#include <string_view>

#include "doctor/frame/facts.hpp"
#include "doctor/frame/text.hpp"

/// One spelling for what tools and the kernel each say in their own way.
namespace headrace::doctor::fabric {

/// "active", "init", "armed" or "down", from "4: ACTIVE", "PORT_ACTIVE (4)", "Initializing" and the like.
std::string port_state_of(std::string_view text);
/// "linkup", "polling", "disabled" and so on, from "5: LinkUp" or "LINK_UP".
std::string physical_state_of(std::string_view text);
/// Sets rate_gbps and width from "100 Gb/sec (4X EDR)", or the rate alone from "100".
void set_rate(Thing& port, std::string_view text);
/// Sets link_layer to "infiniband" or "ethernet".
void set_link_layer(Thing& port, std::string_view text);
/// Sets address, and pci or traddr, trsvcid and the source, from "0000:3b:00.0" or "traddr=192.0.2.2,trsvcid=4420".
void set_nvme_address(Thing& controller, std::string_view address);

/// A NIC has thousands of these, and its sums say as much.
bool is_per_queue_counter(std::string_view name);
/// Whether the text fits a pattern in which * stands for anything.
bool fits(std::string_view text, std::string_view pattern);
/// Made of letters, digits and underscores, with no digit first.
bool is_identifier(std::string_view word);
/// "nvme3" from "nvme3", "nvme3n1", "/dev/ng3n1" or "nvme0c3n1". Empty for anything else.
std::string nvme_controller_of(std::string_view device);
/// The set bits as "3,4", or "none".
std::string priorities_of(unsigned mask);

}  // namespace headrace::doctor::fabric
