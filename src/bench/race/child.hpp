#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "os/descriptor.hpp"

namespace headrace::bench {

/// A process that we started and talk to. Its standard output joins our standard error. Destroying it kills it.
/// Its waits throw Interrupted.
class Child {
 public:
  struct Command {
    std::vector<std::string> arguments;    ///< The first is looked up in PATH.
    std::vector<std::string> environment;  ///< NAME=VALUE, over our own.
    int channel = 1;                       ///< The descriptor under which it finds its end of the conversation.
  };

  explicit Child(const Command& command);
  Child(const Child&) = delete;
  ~Child();

  /// To a process that has ended, this sends nothing, and the next receive tells how it ended.
  void send(std::span<const std::byte> message) const;
  /// Fails if the process ends first, or is silent for longer than `patience`.
  void receive(std::span<std::byte> message, std::chrono::seconds patience);
  /// All that it says until it ends. Fails unless that is with success.
  std::string receive_rest(std::chrono::seconds patience);

 private:
  os::Descriptor start(const Command& command);
  size_t receive_some(std::span<std::byte> room, std::chrono::seconds patience) const;
  int reap();

  pid_t id_ = 0;  // 0 once reaped.
  os::Descriptor channel_;
};

/// The worker program, to serve in that role, with these variables set.
Child::Command worker_command(std::string_view role, std::vector<std::string> environment);

/// Whether PATH has such a program.
bool is_on_path(const std::string& program);

}  // namespace headrace::bench
