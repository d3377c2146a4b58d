#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "bench/race/contestant.hpp"
#include "headrace/result.hpp"

namespace headrace::bench {

/// Who is to run.
struct Field {
  std::string library;                ///< A cuFile library that takes Headrace's place.
  std::vector<std::string> variants;  ///< Each is "A=1 B=2".
  std::string drop_in;
  std::vector<std::string> rivals;
  bool tuned = true;
};

/// The variables that "A=1 B=2" sets.
Result<std::vector<std::string>> parse_variant(const std::string& assignments);

/// Headrace and then the rest of the field. Their settings files and logs go into `folder`.
std::vector<Entrant> list_entrants(const Field& field, const std::filesystem::path& folder);

}  // namespace headrace::bench
