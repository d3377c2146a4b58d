#pragma once

#include "doctor/frame/catalogue.hpp"

namespace headrace::doctor {

/// The rows for what lies between the host and its storage: NICs, switches, RDMA, NVMe and the network clients.
void add_fabric(Catalogue& catalogue);

}  // namespace headrace::doctor
