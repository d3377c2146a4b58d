#include "serve/store/links.hpp"

#include <fcntl.h>

#include <algorithm>
#include <climits>

#include "base/text.hpp"
#include "serve/store/names.hpp"

namespace headrace::serve::store {
namespace {

std::string real_path_of(int descriptor) {
  std::string path(PATH_MAX, '\0');
  const ssize_t size = readlink(os::proc_path(descriptor).c_str(), path.data(), path.size());
  if (size <= 0 || size == PATH_MAX) throw Fault(kAccessDenied, "The server cannot tell where a symbolic link leads");
  path.resize(size);
  return path;
}

}  // namespace

bool lies_within(std::string_view path, std::string_view folder) {
  if (folder.ends_with('/')) folder.remove_suffix(1);
  if (!path.starts_with(folder)) return false;
  path.remove_prefix(folder.size());
  if (!path.empty() && !path.starts_with('/')) return false;
  while (!path.empty()) {
    if (is_reserved(take_until(path, '/'))) return false;
  }
  return true;
}

Descriptor Links::open_folder(int home, int parent, const std::string& name) const {
  Descriptor folder = serve::open_folder(parent, name);
  return folder ? std::move(folder) : open_behind(home, parent, name, S_IFDIR);
}

Descriptor Links::open_file(int home, int parent, const std::string& name) const {
  Descriptor file = serve::open_file(parent, name);
  return file ? std::move(file) : open_behind(home, parent, name, S_IFREG);
}

mode_t Links::type_behind(int home, int parent, const std::string& name) const {
  try {
    const Descriptor target = follow(home, parent, name);
    return target ? stat_of(target.get()).st_mode & S_IFMT : 0;
  } catch (const Fault& fault) {
    if (fault.code != kAccessDenied) throw;
    return 0;
  }
}

bool Links::dangles(int home, int parent, const std::string& name) const {
  try {
    return S_ISLNK(stat_at(parent, name).value_or(Stat{}).st_mode) && !follow(home, parent, name);
  } catch (const RefusedLink&) {
    return false;
  }
}

Descriptor Links::follow(int home, int parent, const std::string& name) const {
  const auto status = stat_at(parent, name);
  if (!status || !S_ISLNK(status->st_mode)) return {};
  Descriptor target(openat(parent, name.c_str(), O_PATH | O_CLOEXEC));
  if (!target && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == ENAMETOOLONG)) return {};
  if (!target) throw system_fault(errno, "follow a symbolic link");
  const std::string path = real_path_of(target.get());
  const auto holds_it = [&](const std::string& folder) { return lies_within(path, folder); };
  if (!std::ranges::any_of(allowed_, holds_it) && !holds_it(real_path_of(home))) throw RefusedLink();
  return target;
}

Descriptor Links::open_behind(int home, int parent, const std::string& name, mode_t type) const {
  const Descriptor target = follow(home, parent, name);
  if (!target || (stat_of(target.get()).st_mode & S_IFMT) != type) return {};
  Descriptor opened(open(os::proc_path(target.get()).c_str(), O_RDONLY | O_CLOEXEC));
  if (!opened) throw system_fault(errno, "open what a symbolic link leads to");
  return opened;
}

}  // namespace headrace::serve::store
