#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "doctor/frame/facts.hpp"

/// NVMe's logs as facts, whether they came as text, as JSON or from the controller.
namespace headrace::doctor::fabric {

/// A drive gives its temperature in kelvins.
inline constexpr double kKelvinAtZero = 273;

struct NvmeErrorEntry {
  uint64_t number = 0;  ///< error_count. 0 marks an empty slot.
  uint64_t queue = 0;   ///< 0 is the admin queue.
  uint64_t status = 0;  ///< Without the phase tag.
  uint64_t lba = 0;
};

void add_nvme_error(Facts& facts, std::string_view controller, const NvmeErrorEntry& entry);

/// Takes a field of the SMART log under any name that nvme-cli has had for it. Temperatures are in degrees Celsius.
void set_smart_field(Thing& controller, std::string_view key, std::optional<double> value);

/// Finds or adds the subsystem. `name` is such as "nvme-subsys0".
Thing& nvme_subsystem(Facts& facts, std::string_view nqn, std::string_view name);

}  // namespace headrace::doctor::fabric
