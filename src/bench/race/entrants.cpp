#include "bench/race/entrants.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "bench/work/failure.hpp"
#include "bench/work/plain_file.hpp"

namespace headrace::bench {
namespace {

// The fastest settings found for libcufile where it has no peer-to-peer DMA.
constexpr std::string_view kTunedSettings = R"({
  "execution": {
    "parallel_io": true,
    "max_io_threads": 16,
    "max_request_parallelism": 8,
    "min_io_threshold_size_kb": 2048
  },
  "properties": {
    "allow_compat_mode": true,
    "force_compat_mode": true
  }
}
)";

Entrant variant(Entrant entrant, const std::string& assignments) {
  entrant.name = assignments;
  std::ranges::move(take(parse_variant(assignments)), std::back_inserter(entrant.environment));
  return entrant;
}

// "cufile", "cufile-2", and so on.
std::string numbered(const std::string& name, size_t index) {
  return index == 0 ? name : name + "-" + std::to_string(index + 1);
}

// Left alone, libcufile logs into the working folder.
Entrant rival(const std::string& name, Kind kind, const std::string& path, const std::filesystem::path& folder) {
  Entrant entrant{name, kind, path};
  if (secure_getenv("CUFILE_LOGFILE_PATH") == nullptr) {
    entrant.environment.push_back("CUFILE_LOGFILE_PATH=" + (folder / (name + ".log")).string());
  }
  return entrant;
}

}  // namespace

Result<std::vector<std::string>> parse_variant(const std::string& assignments) {
  std::vector<std::string> variables;
  std::istringstream words(assignments);
  for (std::string word; words >> word;) {
    if (word.find('=') == std::string::npos) return Error{Errc::invalid_argument, "'" + word + "' is not NAME=VALUE"};
    variables.push_back(word);
  }
  if (variables.empty()) return Error{Errc::invalid_argument, "it cannot be empty"};
  return variables;
}

std::vector<Entrant> list_entrants(const Field& field, const std::filesystem::path& folder) {
  std::vector<Entrant> entrants{field.library.empty() ? Entrant{.name = "headrace"}
                                                      : rival("library", Kind::drop_in, field.library, folder)};
  for (const std::string& assignments : field.variants) entrants.push_back(variant(entrants.front(), assignments));
  if (!field.drop_in.empty()) entrants.push_back({"drop-in", Kind::drop_in, field.drop_in});

  const std::string tuned_path = folder / "tuned.json";
  PlainFile(tuned_path, O_WRONLY | O_CREAT).write_at(0, std::as_bytes(std::span(kTunedSettings)));
  for (size_t i = 0; i < field.rivals.size(); ++i) {
    entrants.push_back(rival(numbered("cufile", i), Kind::cufile, field.rivals[i], folder));
    if (!field.tuned) continue;
    entrants.push_back(rival(numbered("tuned", i), Kind::tuned, field.rivals[i], folder));
    entrants.back().environment.push_back("CUFILE_ENV_PATH_JSON=" + tuned_path);
  }
  return entrants;
}

}  // namespace headrace::bench
