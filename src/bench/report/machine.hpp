#pragma once

#include <filesystem>
#include <string>

namespace headrace::bench {

struct MachineFacts {
  std::string gpu;  ///< Empty if none is used.
  std::string why_no_gpu;
  std::string processor;
  unsigned cores = 0;
  std::string kernel;
  std::string file_system;
};

/// All but the GPU. The file system is the one that holds `folder`, if that is not empty.
MachineFacts describe_machine(const std::filesystem::path& folder);
/// All but the file system, in one line.
std::string to_string(const MachineFacts& machine);

}  // namespace headrace::bench
