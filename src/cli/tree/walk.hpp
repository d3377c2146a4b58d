#pragma once

// Finds what is under one source, in memory that does not grow with the count.

#include <stop_token>

#include "cli/tree/filter.hpp"
#include "cli/tree/item.hpp"

namespace headrace::cli {

/// The items' names are relative to `root`, which ends in a slash. They have passed the filter, and so have the
/// problems.
struct Walk {
  const Url& root;
  const PathFilter& filter;
  const ItemVisitor& visit;
  std::stop_token stop;
  bool links_only = false;  ///< Of a folder: the items without a problem are only the symbolic links that are followed.
};

/// A folder comes before the first item in it, and is left out if the filter takes neither it nor anything in it. Links
/// are followed. One to a folder is a problem if it leads back to a folder above it, or has `destination` above or
/// below it. That is a canonical path that ends in a slash, or a URL.
Status walk_folder(const Walk& walk, const std::string& destination);

/// Errc::not_found if there is no object under it. The marks of folders are items too.
///
/// A file system, unlike a store, cannot have both "a" and "a/b". With `for_files`, the first is then a problem, or if
/// it is empty, the folder's mark.
Status walk_prefix(const Walk& walk, bool for_files);

}  // namespace headrace::cli
