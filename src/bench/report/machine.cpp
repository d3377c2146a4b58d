#include "bench/report/machine.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/utsname.h>

#include <fstream>

#include "bench/work/plain_file.hpp"
#include "os/topology.hpp"

namespace headrace::bench {
namespace {

// What follows `prefix` on the first line that begins with it.
std::string rest_of_line(const std::string& path, const std::string& prefix) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(prefix)) return line.substr(prefix.size());
  }
  return {};
}

// A line of mountinfo begins with the mount's number, and has the type after a lone dash.
std::string file_system_of(const std::filesystem::path& folder) {
  const PlainFile opened(folder, O_PATH | O_DIRECTORY);
  const std::string mount = rest_of_line("/proc/self/fdinfo/" + std::to_string(opened.descriptor()), "mnt_id:\t");
  const std::string line = rest_of_line("/proc/self/mountinfo", mount + " ");
  const size_t dash = line.find(" - ");
  if (dash == std::string::npos) return "an unknown file system";
  return line.substr(dash + 3, line.find(' ', dash + 3) - (dash + 3));
}

}  // namespace

MachineFacts describe_machine(const std::filesystem::path& folder) {
  utsname system{};
  uname(&system);
  const std::string model = rest_of_line("/proc/cpuinfo", "model name\t: ");
  return {.processor = model.empty() ? system.machine : model,
          .cores = static_cast<unsigned>(os::allowed_cpus().size()),
          .kernel = system.release,
          .file_system = folder.empty() ? "" : file_system_of(folder)};
}

std::string to_string(const MachineFacts& machine) {
  return fmt::format("{}; {} cores of {}; Linux {}", machine.gpu.empty() ? "Host memory" : machine.gpu, machine.cores,
                     machine.processor, machine.kernel);
}

}  // namespace headrace::bench
