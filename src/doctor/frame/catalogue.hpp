#pragma once

#include <vector>

#include "doctor/frame/brief.hpp"
#include "doctor/frame/collector.hpp"
#include "doctor/frame/parser.hpp"
#include "doctor/frame/rule.hpp"

namespace headrace::doctor {

/// All that the doctor knows how to ask, collect, read and judge. Each subject adds its own rows.
struct Catalogue {
  std::vector<Flag> flags;
  std::vector<Collector> collectors;
  std::vector<Parser> parsers;  ///< Where two claim a line, the earlier gets it.
  std::vector<Rule> rules;      ///< Within a layer, the earlier is the likelier cause.
};

}  // namespace headrace::doctor
