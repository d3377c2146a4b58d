#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cli/console.hpp"
#include "headrace/result.hpp"

namespace headrace::cli {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;

/// An option such as "--cache POLICY". With no `value_name` it is a flag, and `take` gets an empty string.
struct Option {
  std::string name;
  std::string value_name;
  std::string help;
  std::function<Status(const std::string&)> take;
  bool takes_many = false;  ///< `take` gets each word up to the next option.
  bool repeatable = false;  ///< `take` gets every value, in order. Otherwise it gets the last.
};

inline Option flag(std::string name, std::string help, bool& target) {
  const auto take = [&target](const std::string&) {
    target = true;
    return Status();
  };
  return {std::move(name), "", std::move(help), take};
}

/// What a command takes and what its --help says. Every command gets --help and --json besides.
struct Usage {
  static constexpr size_t kAny = std::numeric_limits<size_t>::max();

  std::string name;
  std::string summary;   ///< One line.
  std::string operands;  ///< "SRC DST"
  size_t min_operands = 0;
  size_t max_operands = 0;
  bool operands_need_mark = false;  ///< They must follow "--", since they may hold another program's options.
  std::vector<Option> options;      ///< They may refer to the command's members.
  std::string details;              ///< The text after the options, with examples.
  int error_status = 0;             ///< If set, it replaces kExitFailure and kExitUsage, which mean something else.
};

class Command {
 public:
  virtual ~Command() = default;
  virtual Usage usage() = 0;
  /// Returns the exit status. An error that it returns instead is reported for it, with kExitFailure.
  virtual Result<int> run(std::span<const std::string> operands, Console& console) = 0;
};

// To add a command, give it a file in commands/ and name its factory here and in main.cpp.

std::unique_ptr<Command> make_load();
std::unique_ptr<Command> make_copy();
std::unique_ptr<Command> make_pack();
std::unique_ptr<Command> make_unpack();
std::unique_ptr<Command> make_run();
std::unique_ptr<Command> make_serve();
std::unique_ptr<Command> make_doctor();
std::unique_ptr<Command> make_bench();
std::unique_ptr<Command> make_stats();
std::unique_ptr<Command> make_top();

}  // namespace headrace::cli
