#include "bench/race/child.hpp"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <sstream>
#include <utility>

#include "bench/work/failure.hpp"
#include "bench/worker/protocol.hpp"

namespace headrace::bench {
namespace {

std::vector<std::string> over_our_environment(std::vector<std::string> variables) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view ours(*entry);
    const auto same_name = [&](const std::string& set) { return set.starts_with(ours.substr(0, ours.find('=') + 1)); };
    if (std::ranges::none_of(variables, same_name)) variables.emplace_back(ours);
  }
  return variables;
}

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

[[noreturn]] void fail_with_ending(int wait_status) {
  if (WIFSIGNALED(wait_status)) fail("crashed with signal " + std::to_string(WTERMSIG(wait_status)));
  fail("exited with status " + std::to_string(WEXITSTATUS(wait_status)));
}

}  // namespace

Child::Child(const Command& command) : channel_(start(command)) {}

Child::~Child() {
  if (id_ == 0) return;
  kill(id_, SIGKILL);
  reap();
}

os::Descriptor Child::start(const Command& command) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_errno("cannot make a socket pair");
  os::Descriptor ours(ends[0]);
  const os::Descriptor theirs(ends[1]);
  std::vector<std::string> arguments = command.arguments;
  std::vector<std::string> environment = over_our_environment(command.environment);
  const std::vector<char*> argv = null_terminated(arguments);
  const std::vector<char*> envp = null_terminated(environment);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), command.channel);
  const int error = posix_spawnp(&id_, argv[0], &actions, nullptr, argv.data(), envp.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail_errno("cannot start " + arguments[0], error);
  return ours;
}

void Child::send(std::span<const std::byte> message) const {
  while (!message.empty()) {
    const ssize_t count = ::send(channel_.get(), message.data(), message.size(), MSG_NOSIGNAL);
    if (count <= 0) return;
    message = message.subspan(count);
  }
}

void Child::receive(std::span<std::byte> message, std::chrono::seconds patience) {
  while (!message.empty()) {
    const size_t count = receive_some(message, patience);
    if (count == 0) fail_with_ending(reap());
    message = message.subspan(count);
  }
}

std::string Child::receive_rest(std::chrono::seconds patience) {
  std::string text;
  std::array<char, 4096> chunk{};
  while (const size_t count = receive_some(std::as_writable_bytes(std::span(chunk)), patience)) {
    text.append(chunk.data(), count);
  }
  if (const int status = reap(); status != 0) fail_with_ending(status);
  return text;
}

// Returns 0 at the end. The wait is in slices because a signal may go to another of our threads.
size_t Child::receive_some(std::span<std::byte> room, std::chrono::seconds patience) const {
  constexpr int kSliceMilliseconds = 250;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  pollfd wanted{.fd = channel_.get(), .events = POLLIN};
  while (poll(&wanted, 1, kSliceMilliseconds) <= 0 && !stop_was_asked()) {
    if (std::chrono::steady_clock::now() > deadline)
      fail("hung: no answer in " + std::to_string(patience.count()) + " s");
  }
  stop_if_asked();
  return std::max<ssize_t>(read(channel_.get(), room.data(), room.size()), 0);
}

int Child::reap() {
  int status = 0;
  waitpid(std::exchange(id_, 0), &status, 0);
  return status;
}

Child::Command worker_command(std::string_view role, std::vector<std::string> environment) {
  const auto programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  constexpr std::string_view kWorker = "headrace/headrace-bench-worker";
  const auto installed = programs / HEADRACE_BENCH_BIN_TO_LIB / kWorker;
  const auto path = exists(installed) ? installed : programs / "../lib" / kWorker;
  return {{path.lexically_normal(), std::string(role)}, std::move(environment), kWorkerChannel};
}

bool is_on_path(const std::string& program) {
  const char* const path = secure_getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (access(folder.append("/").append(program).c_str(), X_OK) == 0) return true;
  }
  return false;
}

}  // namespace headrace::bench
