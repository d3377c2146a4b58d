#pragma once

#include <map>
#include <string>

namespace headrace::cli {

/// The names in DST that symbolic links of the sources lead to or through. To replace one would change a source, and
/// perhaps before it has been read.
class LinkedNames {
 public:
  /// `root` is DST's canonical path, with a slash at its end.
  explicit LinkedNames(std::string root) : root_(std::move(root)) {}

  void follow(const std::string& link);
  /// A link that leads to `name` or to a folder above it, or else null.
  const std::string* link_to(const std::string& name) const;

 private:
  void note(const std::string& path, const std::string& link);

  std::string root_;
  std::map<std::string, std::string> links_;  // By the name that each leads to.
};

}  // namespace headrace::cli
