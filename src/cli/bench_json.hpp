#pragma once

#include "bench/report/page.hpp"
#include "bench/report/table.hpp"
#include "cli/json.hpp"

namespace headrace::cli {

Json::Object to_json(const bench::Report& table);
/// A single run is a sweep with one heat.
Json::Object to_json(const bench::Sweep& sweep);

}  // namespace headrace::cli
