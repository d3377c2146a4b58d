#pragma once

#include <string>

#include "doctor/frame/facts.hpp"

namespace headrace::doctor::platform {

struct RouteChoice {
  std::string route;  ///< "peer", "direct", "cached", "host", "none" if a load would fail, or "unknown".
  std::string why;
};

/// The route that the engine takes to load the file.
RouteChoice route_of(const Facts& facts, const std::string& path);

}  // namespace headrace::doctor::platform
