#include "cli/tree/linked_names.hpp"

#include <filesystem>
#include <list>

namespace headrace::cli {
namespace {

constexpr int kMostLinksInPath = 40;  // Linux gives up there too.

}  // namespace

/// As realpath does, but that tells only where the way ends, and any link on it may lie in DST.
void LinkedNames::follow(const std::string& link) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path whole = fs::absolute(link, error);
  std::list<fs::path> parts(whole.begin(), whole.end());  // Those still to go.
  fs::path reached;
  for (int links = 0; !parts.empty() && links <= kMostLinksInPath;) {
    const fs::path part = std::move(parts.front());
    parts.pop_front();
    if (part.empty() || part == ".") continue;
    fs::path next = part == ".." ? reached.parent_path() : reached / part;
    if (const fs::path target = fs::read_symlink(next, error); !error) {
      note(next, link);
      parts.insert(parts.begin(), target.begin(), target.end());
      ++links;
    } else {
      reached = std::move(next);
    }
  }
  note(reached, link);
}

void LinkedNames::note(const std::string& path, const std::string& link) {
  if (path.starts_with(root_)) links_.emplace(path.substr(root_.size()), link);
}

const std::string* LinkedNames::link_to(const std::string& name) const {
  for (size_t end = name.size(); end != 0 && end != std::string::npos; end = name.rfind('/', end - 1)) {
    if (const auto found = links_.find(name.substr(0, end)); found != links_.end()) return &found->second;
  }
  return nullptr;
}

}  // namespace headrace::cli
