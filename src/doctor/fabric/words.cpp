#include "doctor/fabric/words.hpp"

#include <algorithm>
#include <vector>

namespace headrace::doctor::fabric {
namespace {

std::string letters_of(std::string_view text) {
  std::string letters = normalise(text);
  std::erase_if(letters, [](char letter) { return letter < 'a' || letter > 'z'; });
  return letters;
}

std::string_view leading_digits(std::string_view text) { return text.substr(0, text.find_first_not_of("0123456789")); }

}  // namespace

std::string port_state_of(std::string_view text) {
  std::string state = letters_of(text);
  if (state.starts_with("port")) state.erase(0, 4);
  return state.starts_with("init") ? "init" : state;
}

std::string physical_state_of(std::string_view text) { return letters_of(text); }

void set_rate(Thing& port, std::string_view text) {
  port.set_number("rate_gbps", leading_number(text)).set_number("width", leading_number(after(text, "(")));
}

void set_link_layer(Thing& port, std::string_view text) {
  const std::string layer = normalise(text);
  port.set("link_layer", layer == "ib" ? "infiniband" : layer);
}

void set_nvme_address(Thing& controller, std::string_view address) {
  controller.set("address", address, Nature::local).set("pci", pci_address_of(trim(address)), Nature::local);
  for (const std::string_view word : words(address)) {
    for (const std::string_view part : split(word, ',')) {
      const std::optional<Field> field = field_of(part, '=');
      if (!field) continue;
      if (field->key == "traddr") {
        const std::string pci = pci_address_of(field->value);
        pci.empty() ? controller.set("traddr", field->value, Nature::identity)
                    : controller.set("pci", pci, Nature::local);
      }
      if (field->key == "trsvcid") controller.set("trsvcid", field->value);
      if (field->key == "host_iface") controller.set("netdev", field->value, Nature::local);
      if (is_one_of(field->key, {"host_traddr", "src_addr"})) controller.set("source", field->value, Nature::identity);
    }
  }
}

bool is_per_queue_counter(std::string_view name) {
  for (const std::string_view stem : {"rx", "tx", "ch", "rx_", "tx_", "rx-", "tx-", "[", "rx_queue_", "tx_queue_",
                                      "queue_", "ptp_tx", "ptp_cq", "qos_tx"}) {
    if (!name.starts_with(stem) || leading_digits(name.substr(stem.size())).empty()) continue;
    return !name.ends_with("_phy");  // rx_64_bytes_phy is a size, not a queue.
  }
  return false;
}

bool fits(std::string_view text, std::string_view pattern) {
  if (!contains(pattern, "*")) return text == pattern;
  const std::string_view head = take_until(pattern, '*');
  if (!text.starts_with(head)) return false;
  text.remove_prefix(head.size());
  while (contains(pattern, "*")) {
    const std::string_view part = take_until(pattern, '*');
    const size_t at = text.find(part);
    if (at == std::string_view::npos) return false;
    text.remove_prefix(at + part.size());
  }
  return text.ends_with(pattern);
}

bool is_identifier(std::string_view word) {
  return !word.empty() && !is_digit(word[0]) && std::ranges::all_of(word, is_word_letter);
}

std::string nvme_controller_of(std::string_view device) {
  device.remove_prefix(device.rfind('/') + 1);
  if (!device.starts_with("nvme") && !device.starts_with("ng")) return "";
  device.remove_prefix(device.starts_with("ng") ? 2 : 4);
  std::string_view number = leading_digits(device);
  if (device.substr(number.size()).starts_with('c')) number = leading_digits(device.substr(number.size() + 1));
  return number.empty() ? "" : "nvme" + std::string(number);
}

std::string priorities_of(unsigned mask) {
  std::vector<std::string> set;
  for (unsigned priority = 0; priority < 8; ++priority) {
    if ((mask >> priority & 1) != 0) set.push_back(std::to_string(priority));
  }
  return set.empty() ? "none" : join(set, ",");
}

}  // namespace headrace::doctor::fabric
