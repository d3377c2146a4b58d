#pragma once

#include <string>
#include <vector>

#include "doctor/frame/judge.hpp"

/// The way from a file to the GPU.
namespace headrace::doctor::platform {

struct Hop {
  size_t depth = 0;            ///< How many forks lie above it, as at a RAID or at several paths.
  bool starts_branch = false;  ///< The first hop after a fork.
  std::string role;            ///< "mount", "transport", "NIC"
  std::string name;
  std::string detail;
  std::vector<Subject> subjects;
  Verdict verdict = Verdict::healthy;  ///< Unknown where the facts run out.
  std::string remark;                  ///< The cause of any other verdict.
};

/// In order, each branch to its end. Empty with no path.
std::vector<Hop> follow(const Facts& facts, const std::string& path);
bool is_on_chain(const Facts& facts, const std::string& path, const Subject& subject);
/// Gives each hop the worst of its findings, and "unknown" if there is none but a gap.
void give_verdicts(std::vector<Hop>& chain, const std::vector<Finding>& findings, const std::vector<Gap>& gaps);

}  // namespace headrace::doctor::platform
