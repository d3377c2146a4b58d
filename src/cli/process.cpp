#include "cli/process.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <ctime>

namespace headrace::cli {
namespace {

struct Disposition {
  int number;
  struct sigaction action;
};

std::array<Disposition, 4> inherited = {{{SIGINT}, {SIGTERM}, {SIGHUP}, {SIGXFSZ}}};
std::atomic<int> first_signal = 0;
std::atomic<int64_t> first_signal_ms = 0;

// A repeat is the way out when storage hangs. One that follows at once is not meant so: timeout(1) sends two.
void on_stop_signal(int number) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  const int64_t now_ms = now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
  if (int64_t first_ms = 0; first_signal_ms.compare_exchange_strong(first_ms, now_ms)) {
    first_signal = number;
  } else if (now_ms - first_ms >= 1000) {
    _exit(128 + number);
  }
}

/// Were one of them closed, a data file would take its number, and our messages would land in that file.
void occupy_standard_descriptors() {
  for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; ++descriptor) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/", O_PATH | O_CLOEXEC);
  }
}

}  // namespace

void prepare_process() {
  occupy_standard_descriptors();
  for (auto& [number, action] : inherited) sigaction(number, nullptr, &action);
  std::signal(SIGXFSZ, SIG_IGN);

  struct sigaction stop{};
  stop.sa_handler = on_stop_signal;
  stop.sa_flags = SA_RESTART;
  sigaction(SIGINT, &stop, nullptr);
  sigaction(SIGTERM, &stop, nullptr);
  struct sigaction hang_up{};
  sigaction(SIGHUP, nullptr, &hang_up);
  if (hang_up.sa_handler != SIG_IGN) sigaction(SIGHUP, &stop, nullptr);  // As nohup leaves it.
}

void restore_signals() {
  for (const auto& [number, action] : inherited) sigaction(number, &action, nullptr);
  if (const int number = first_signal) std::raise(number);
}

int stop_signal() { return first_signal; }

Status keep_going() {
  if (const int number = stop_signal())
    return Error{Errc::cancelled, std::string("stopped by SIG") + sigabbrev_np(number)};
  return {};
}

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): it changes only while there is one thread.
  return value != nullptr ? value : "";
}

}  // namespace headrace::cli
