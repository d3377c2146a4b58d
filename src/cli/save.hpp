#pragma once

#include <string>
#include <string_view>

#include "cli/console.hpp"
#include "headrace/draft_file.hpp"

namespace headrace::cli {

/// The file appears whole or not at all.
Status save_text(const std::string& path, std::string_view text);

/// The sync comes first and apart because it can take long, and until it ends a signal should still keep the old file.
Status sync_and_publish(DraftFile& draft, Console& console);

}  // namespace headrace::cli
