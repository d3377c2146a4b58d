#pragma once

#include "doctor/frame/catalogue.hpp"

namespace headrace::doctor {

/// The rows of the platform, the fabric and the comparisons.
const Catalogue& catalogue();

}  // namespace headrace::doctor
