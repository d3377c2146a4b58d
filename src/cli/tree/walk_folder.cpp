#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "cli/tree/walk.hpp"

namespace headrace::cli {
namespace {

/// With a slash at its end. Empty if the path has gone.
std::string real_folder(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::canonical(path, ignored) / "";
}

class FolderWalker {
 public:
  FolderWalker(const Walk& walk, const std::string& destination) : walk_(walk), destination_(destination) {}

  Status run() {
    struct stat status{};
    if (stat(path_of("").c_str(), &status) != 0) return Error::from_errno(errno, "cannot list " + path_of(""));
    return read_folder("", status);
  }

 private:
  /// A folder between the root and where the walk is.
  struct Level {
    std::string name;
    struct stat status{};
    bool announced = false;
  };

  std::string path_of(const std::string& name) const { return walk_.root.text_with_secrets() + name; }

  Status read_folder(const std::string& name, const struct stat& status) {
    const std::string start = name.empty() ? "" : name + '/';
    std::error_code error;
    std::filesystem::directory_iterator entry(path_of(name), error);
    levels_.push_back({name, status});
    if (!error && (name.empty() || walk_.filter.selects(start))) announce_folders();
    for (; !error && going() && entry != std::filesystem::directory_iterator(); entry.increment(error)) {
      std::error_code ignored;
      const bool is_link = entry->is_symlink(ignored);
      if (walk_.links_only && !is_link && !entry->is_directory(ignored)) continue;
      take(start + entry->path().filename().string(), is_link);
    }
    levels_.pop_back();
    return error ? Error::from_errno(error.value(), "cannot list " + path_of(name)) : Status();
  }

  void take(const std::string& name, bool is_link) {
    TreeItem item{.source = Url(path_of(name)), .name = name};
    struct stat status{};
    if (stat(item.source.text_with_secrets().c_str(), &status) != 0) {
      const int number = errno;
      if (walk_.filter.prunes(name + '/')) return;
      item.problem = Error::from_errno(
          number, fmt::format("cannot {} {}", is_link ? "follow the symbolic link" : "examine", item.source));
    } else if (S_ISDIR(status.st_mode)) {
      return take_folder(std::move(item), status, is_link);
    } else if (S_ISREG(status.st_mode)) {
      item.size_bytes = status.st_size;
    } else {
      item.problem = Error{Errc::not_a_file, fmt::format("{} is not a regular file; --exclude it", item.source)};
    }
    if (!walk_.filter.selects(name)) return;
    announce_folders();
    emit(std::move(item));
  }

  void take_folder(TreeItem item, const struct stat& status, bool is_link) {
    if (walk_.filter.prunes(item.name + '/')) return;
    item.problem = check_for_loop(item, status, is_link);
    if (item.problem.ok() && is_link && walk_.links_only) emit(item);
    if (item.problem.ok()) item.problem = read_folder(item.name, status);
    if (!item.problem.ok()) emit(std::move(item));
  }

  Status check_for_loop(const TreeItem& item, const struct stat& status, bool is_link) const {
    const auto refusal = [&](std::string_view cause) {
      return Error{Errc::invalid_argument, fmt::format("cannot follow {}: {}; --exclude it", item.source, cause),
                   ELOOP};
    };
    const auto is_this = [&](const Level& level) {
      return level.status.st_dev == status.st_dev && level.status.st_ino == status.st_ino;
    };
    if (std::ranges::any_of(levels_, is_this)) return refusal("it leads back to a folder that holds it");
    if (!is_link) return {};
    // A link to above the root would bring in all that lies beside the root, before it came round.
    const std::string target = real_folder(path_of(item.name));
    const auto is_inside = [&](const Level& level) { return real_folder(path_of(level.name)).starts_with(target); };
    if (std::ranges::any_of(levels_, is_inside)) return refusal("it leads back to a folder that holds it");
    const bool meets_copy = target.starts_with(destination_) || destination_.starts_with(target);
    return meets_copy ? refusal("it leads to the copy itself") : Status();
  }

  void announce_folders() {
    if (walk_.links_only) return;
    for (Level& level : levels_) {
      if (std::exchange(level.announced, true)) continue;
      // Its owner must be able to fill it.
      emit({.source = Url(path_of(level.name)),
            .name = level.name,
            .is_folder = true,
            .folder_permissions = (level.status.st_mode & ACCESSPERMS) | S_IRWXU});
    }
  }

  bool going() const { return !refused_ && !walk_.stop.stop_requested(); }
  void emit(TreeItem item) { refused_ = refused_ || !walk_.visit(std::move(item)); }

  const Walk& walk_;
  const std::string& destination_;
  std::vector<Level> levels_;
  bool refused_ = false;
};

}  // namespace

Status walk_folder(const Walk& walk, const std::string& destination) { return FolderWalker(walk, destination).run(); }

}  // namespace headrace::cli
