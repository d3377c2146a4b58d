// What nvme prints with -o json, and rdma with -j.

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "doctor/fabric/kinds.hpp"
#include "doctor/fabric/nvme.hpp"
#include "doctor/fabric/parse/nvme_logs.hpp"
#include "doctor/fabric/parse/parsers.hpp"
#include "doctor/fabric/parse/rdma.hpp"
#include "doctor/fabric/words.hpp"

namespace headrace::doctor::fabric {
namespace {

using nlohmann::json;

bool opens_json_with(const Input& input, std::initializer_list<std::string_view> keys) {
  const std::string_view line = trim(input.peek());
  if (!line.starts_with('{') && line != "[" && !line.starts_with("[{") && !line.starts_with("[ {")) return false;
  return std::ranges::any_of(keys, [&](std::string_view key) { return input.ahead_has(key, 6); });
}

/// Null, with the cut reported, if it is broken.
json take_document(Input& input) {
  const std::optional<std::string> text = input.take_json();
  if (!text) return nullptr;
  json document = json::parse(*text, nullptr, false);
  if (!document.is_discarded()) return document;
  input.cut_off("the JSON is broken");
  return nullptr;
}

/// Strings and numbers alike, since versions differ on which a field is.
std::string scalar_text(const json& value) {
  if (value.is_string()) return value.get<std::string>();
  return value.is_number() ? value.dump() : "";
}

std::string member_text(const json& object, const char* key) {
  return object.contains(key) ? scalar_text(object[key]) : "";
}

/// Walks what nvme list and list-subsys print. Versions nest the same objects in different ways, and the earliest puts
/// a subsystem's paths in the element after it.
class NvmeTree {
 public:
  explicit NvmeTree(Facts& facts) : facts_(facts) {}

  void walk(const json& node) {  // take_json() bounds the depth.
    if (node.is_object()) read_object(node);
    for (const json& child : node) {
      if (child.is_structured()) walk(child);
    }
  }

 private:
  void read_object(const json& object) {
    const auto either = [&](const char* one, const char* other) {
      return member_text(object, object.contains(one) ? one : other);
    };
    if (const std::string nqn = either("NQN", "SubsystemNQN"); !nqn.empty()) {
      nqn_ = nqn;
      nvme_subsystem(facts_, nqn, either("Name", "Subsystem")).set("iopolicy", member_text(object, "IOPolicy"));
    } else if (object.contains("Transport")) {
      read_controller(object, either("Name", "Controller"));
    } else if (const std::string device = either("DevicePath", "NameSpace"); !nvme_controller_of(device).empty()) {
      facts_.thing(kind::kNvmeNamespace, device.substr(device.rfind('/') + 1))
          .set("serial", member_text(object, "SerialNumber"), Nature::identity)
          .set("model", member_text(object, "ModelNumber"))
          .set("firmware", member_text(object, "Firmware"))
          .set("namespace", either("NSID", "NameSpace"))
          .set("size", member_text(object, "PhysicalSize"))
          .set("block_bytes", member_text(object, "SectorSize"));
    }
  }

  void read_controller(const json& object, const std::string& name) {
    Thing& controller = facts_.thing(kind::kNvmeController, name).set("subsystem", nqn_, Nature::identity);
    controller.set("transport", member_text(object, "Transport")).set("ana", member_text(object, "ANAState"));
    controller.set("state", member_text(object, "State"));
    set_nvme_address(controller, member_text(object, "Address"));
    if (controller.has("state")) return;
    facts_.miss({.what = "the state of " + name, .why = "the output has none", .subject = controller.id});
  }

  Facts& facts_;
  std::string nqn_;
};

void read_smart_json(const json& log, Thing& controller) {
  for (const auto& item : log.items()) {
    // With -H or -v the warning is an object of its bits.
    const json& value = item.value();
    std::optional<double> number = leading_number(value.is_object() ? member_text(value, "value") : scalar_text(value));
    if (number && item.key() == "temperature") *number -= kKelvinAtZero;
    set_smart_field(controller, item.key(), number);
  }
}

void read_errors_json(const json& errors, Input& input, Facts& facts) {
  for (const json& entry : errors) {
    NvmeErrorFields fields;
    for (const auto& item : entry.items()) {
      if (const auto value = count_of(scalar_text(item.value()))) fields.emplace(item.key(), *value);
    }
    if (!add_error_fields(fields, controller_named("", input), facts)) return input.cut_off("an entry stops short");
  }
}

bool begins_nvme_json(const Input& input) {
  return opens_json_with(input,
                         {"\"Subsystems\"", "\"HostNQN\"", "\"Devices\"", "\"critical_warning\"", "\"error_count\""});
}

void parse_nvme_json(Input& input, Facts& facts) {
  const json document = take_document(input);
  if (document.contains("critical_warning")) {
    read_smart_json(document, drive_of_smart_log("", input, facts));
  } else if (document.contains("errors")) {
    read_errors_json(document["errors"], input, facts);
  } else {
    NvmeTree(facts).walk(document);
  }
}

bool begins_rdma_json(const Input& input) {
  return opens_json_with(input, {"\"ifname\""}) && input.ahead_has("\"port\"", 6);
}

void parse_rdma_json(Input& input, Facts& facts) {
  RdmaRecords records(facts);
  for (const json& record : take_document(input)) {
    ByName<std::string> texts;
    for (const auto& item : record.items()) {
      if (!is_one_of(item.key(), {"ifindex", "ifname", "port"})) texts[item.key()] = scalar_text(item.value());
    }
    std::vector<Field> fields;
    for (const auto& [key, text] : texts) fields.push_back({key, text});
    const std::string port = fmt::format("{}/{}", member_text(record, "ifname"), member_text(record, "port"));
    if (!records.add(port, fields)) input.cut_off(fmt::format("the record of {} stops short", port));
  }
  records.finish();
}

}  // namespace

const Parser nvme_json_parser{"nvme -o json", begins_nvme_json, parse_nvme_json};
const Parser rdma_json_parser{"rdma -j", begins_rdma_json, parse_rdma_json};

}  // namespace headrace::doctor::fabric
