#pragma once

#include <span>
#include <string>
#include <string_view>

#include "doctor/frame/bundle.hpp"
#include "doctor/frame/catalogue.hpp"
#include "doctor/frame/judge.hpp"

/// One host at two times, and many hosts at one. What differs becomes facts, for rules and reports like any other.
namespace headrace::doctor {

/// The reason of a gap that names a bundle's file.
inline constexpr std::string_view kBundleSkipped =
    "of bundles with one host name, only the first and the last are read; give this one alone";

/// The later bundle, with what changed, and with each counter's rise since the earlier one.
Bundle with_changes(const Bundle& earlier, Bundle later);

struct Member {
  std::string name;
  const Facts& facts;
  Diagnosis diagnosis;
};

/// The members and their oddities. Of two hosts neither is usual, so the second is compared with the first.
Facts compare_hosts(std::span<const Member> members);

/// The rules that judge those facts.
void add_comparisons(Catalogue& catalogue);

}  // namespace headrace::doctor
