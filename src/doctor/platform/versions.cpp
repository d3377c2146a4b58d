#include "doctor/platform/versions.hpp"

#include <fmt/format.h>

#include <cstring>

#include "base/text.hpp"
#include "doctor/platform/kinds.hpp"

namespace headrace::doctor::platform {

std::string_view version_of(const Facts& facts, std::string_view software) {
  const Thing* thing = facts.find(kSoftware, software);
  return thing != nullptr ? thing->text("version") : std::string_view();
}

void set_version(Facts& facts, std::string_view software, std::string_view version) {
  if (!trim(version).empty()) facts.thing(kSoftware, software).set("version", version);
}

std::string cuda_version(uint64_t number) { return fmt::format("{}.{}", number / 1000, number % 1000 / 10); }

bool is_older(std::string_view version, std::string_view than) {
  return !version.empty() && strverscmp(std::string(version).c_str(), std::string(than).c_str()) < 0;
}

}  // namespace headrace::doctor::platform
