#include "cli/tree/sources.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <set>
#include <unordered_set>

#include "cli/output.hpp"
#include "cli/tree/linked_names.hpp"
#include "cli/tree/walk.hpp"

namespace headrace::cli {
namespace {

/// What it is called in DST. Empty if it stands for its contents.
std::string own_name_of(const Url& source) {
  if (is_s3(source) && is_folder(source)) return "";
  const std::string last = std::filesystem::path(source.printable()).filename();
  return last == "." || last == ".." ? "" : last;
}

/// The same text for every spelling, with a slash at its end.
std::string canonical_folder(const Url& name) {
  const auto backend = Backend::of(name.text_with_secrets());
  const std::string text = backend ? (*backend)->canonical_name(name.text_with_secrets()) : name.printable();
  return text.ends_with('/') ? text : text + '/';
}

class SourceWalker {
 public:
  SourceWalker(const Url& destination, bool recursive, const PathFilter& filter, const ItemVisitor& visit,
               std::stop_token stop)
      : destination_(destination), recursive_(recursive), filter_(filter), visit_(visit), stop_(std::move(stop)) {}

  void run(std::span<const std::string> operands) {
    const std::string root = canonical_folder(destination_);
    std::set<std::string> own_names;
    for (const std::string& operand : operands) {
      own_names.insert(own_name_of(Url(operand)));
      const std::string source = canonical_folder(Url(operand));
      if (source.starts_with(root) && source != root) sources_inside_.insert(source.substr(root.size()));
    }
    names_may_clash_ = operands.size() > 1 && (own_names.contains("") || own_names.size() < operands.size());
    if (!is_s3(destination_) && is_folder(destination_)) find_links(operands);
    for (const std::string& operand : operands) {
      if (refused_ || stop_.stop_requested()) return;
      is_last_source_ = &operand == &operands.back();
      take(Url(operand));
    }
  }

 private:
  /// Those of all sources before anything is written, since a file may be replaced before the walk meets a link to it.
  void find_links(std::span<const std::string> operands) {
    const ItemVisitor follow = [&](const TreeItem& link) {
      if (link.problem.ok()) linked_names_.follow(link.source.text_with_secrets());
      return true;
    };
    for (const std::string& operand : operands) {
      if (std::error_code ignored; is_url(operand) || !std::filesystem::exists(operand, ignored)) continue;
      linked_names_.follow(operand);
      const Url source(operand);
      if (!recursive_ || !is_folder(source)) continue;
      const Url root = source.child("");
      // The walk that copies tells of any failure.
      std::ignore = walk_folder({.root = root, .filter = filter_, .visit = follow, .stop = stop_, .links_only = true},
                                canonical_folder(destination_.child(own_name_of(source))));
    }
  }

  void take(const Url& source) {
    TreeItem item{.source = source, .name = own_name_of(source)};
    if (is_folder(source)) {
      item.problem = recursive_ ? walk(source, item.name) : folder_needs_flag(source);
      if (!item.problem) emit(std::move(item));
      return;
    }
    if (recursive_ && is_s3(source)) {
      // "s3://b/llama" may be a prefix or an object. Reading an object takes no right to list.
      const uint64_t before = emitted_;
      item.problem = walk(source, item.name);
      if (item.problem.ok()) return;
      const Errc code = item.problem.error().code;
      if (emitted_ > before || (code != Errc::not_found && code != Errc::permission_denied))
        return emit(std::move(item));
      item.problem = {};
    }
    take_file(std::move(item));
  }

  void take_file(TreeItem item) {
    const std::string& text = item.source.text_with_secrets();
    struct stat status{};
    if (!is_url(text) && stat(text.c_str(), &status) != 0) {
      item.problem = Error::from_errno(errno, "cannot open " + item.source.printable());
    } else if (item.name.empty()) {
      item.problem = Error{Errc::invalid_argument, fmt::format("{} ends in no name; copy it by itself", item.source)};
    } else if (!filter_.selects(item.name)) {
      return;
    }
    item.size_bytes = status.st_size;
    emit(std::move(item));
  }

  Status walk(const Url& source, const std::string& own_name) {
    const Url root = source.child("");
    const std::string from = canonical_folder(root);
    const std::string to = canonical_folder(destination_.child(own_name));
    if (to == from || (to.starts_with(from) && !filter_.prunes(to.substr(from.size())))) {
      return Error{Errc::invalid_argument,
                   fmt::format("cannot copy {} into itself; choose another destination", source)};
    }
    const ItemVisitor visit = [&](TreeItem item) {
      item.name.insert(0, own_name.empty() || item.name.empty() ? own_name : own_name + '/');
      emit(std::move(item));
      return !refused_;
    };
    const Walk walk{root, filter_, visit, stop_};
    return is_s3(source) ? walk_prefix(walk, !is_s3(destination_)) : walk_folder(walk, to);
  }

  void emit(TreeItem item) {
    ++emitted_;
    if (item.problem.ok() && !item.is_folder) item.problem = claim_name(item);
    refused_ = refused_ || !visit_(std::move(item));
  }

  Status claim_name(TreeItem& item) {
    const auto refusal = [&](std::string_view cause) {
      return Error{Errc::already_exists,
                   fmt::format("cannot copy {} to {}: {}", item.source, destination_.child(item.name), cause)};
    };
    const std::string path = item.name + '/';
    for (size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
      if (sources_inside_.contains(path.substr(0, end + 1))) return refusal("that is among the sources");
    }
    if (const std::string* link = linked_names_.link_to(item.name)) {
      std::error_code ignored;
      item.replaces_itself = std::filesystem::equivalent(item.source.text_with_secrets(),
                                                         destination_.child(item.name).text_with_secrets(), ignored);
      if (!item.replaces_itself) return refusal(fmt::format("the link {} leads there", *link));
    }
    if (!names_may_clash_) return {};
    const size_t hash = std::hash<std::string>()(item.name);
    const bool is_taken = is_last_source_ ? claimed_.contains(hash) : !claimed_.insert(hash).second;
    return is_taken ? refusal("an earlier source has a file of that name") : Status();
  }

  const Url& destination_;
  const bool recursive_;
  const PathFilter& filter_;
  const ItemVisitor& visit_;
  const std::stop_token stop_;

  std::set<std::string> sources_inside_;  // The paths of those that lie under DST, from there.
  LinkedNames linked_names_{canonical_folder(destination_)};
  bool names_may_clash_ = false;
  bool is_last_source_ = false;
  std::unordered_set<size_t> claimed_;  // The hashes of the names so far, only where sources are merged.
  uint64_t emitted_ = 0;
  bool refused_ = false;
};

}  // namespace

void walk_sources(std::span<const std::string> operands, const Url& destination, bool recursive,
                  const PathFilter& filter, const ItemVisitor& visit, const std::stop_token& stop) {
  SourceWalker(destination, recursive, filter, visit, stop).run(operands);
}

}  // namespace headrace::cli
