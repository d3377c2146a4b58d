#pragma once

#include "doctor/frame/catalogue.hpp"

namespace headrace::doctor {

/// The rows for the host: its mounts, PCIe tree, GPUs and NVIDIA's software.
void add_platform(Catalogue& catalogue);

}  // namespace headrace::doctor
