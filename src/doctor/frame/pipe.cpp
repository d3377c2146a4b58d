#include "doctor/frame/pipe.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <vector>

#include "os/text_file.hpp"

namespace headrace::doctor {

Status Pipe::open() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return Error::from_errno(errno, "cannot make a pipe");
  reading_ = os::Descriptor(ends[0]);
  writing_ = os::Descriptor(ends[1]);
  return {};
}

void Pipe::send(std::string_view text) const { os::write_all(writing_.get(), text); }

void Pipe::read_some() {
  constexpr size_t kMostBytes = 64 << 20;
  std::array<char, 65536> part;
  const ssize_t count = read(reading_.get(), part.data(), part.size());
  if (count < 0 && errno == EINTR) return;
  if (count > 0) text_.append(part.data(), count);
  if (count <= 0 || text_.size() > kMostBytes) close_reading_end();
}

bool Pipe::read_any(std::span<Pipe> pipes, Clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  if (left.count() <= 0 || std::ranges::all_of(pipes, &Pipe::ended)) return false;
  std::vector<pollfd> waits;
  for (const Pipe& pipe : pipes) waits.push_back({.fd = pipe.reading_.get(), .events = POLLIN});
  poll(waits.data(), waits.size(), static_cast<int>(left.count()));
  for (size_t at = 0; at < pipes.size(); ++at) {
    if (waits[at].revents != 0) pipes[at].read_some();
  }
  return true;
}

std::optional<int> reap(pid_t child, Clock::time_point deadline) {
  while (true) {
    int status = 0;
    // Where SIGCHLD is ignored the child reaps itself, and this gives ECHILD.
    if (waitpid(child, &status, WNOHANG) != 0) return status;
    if (Clock::now() >= deadline) return std::nullopt;
    poll(nullptr, 0, 1);
  }
}

}  // namespace headrace::doctor
