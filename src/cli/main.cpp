#include <fmt/format.h>

#include <new>

#include "cli/command.hpp"
#include "cli/command_line.hpp"
#include "cli/completion.hpp"
#include "cli/manual_page.hpp"
#include "cli/process.hpp"
#include "headrace/version.hpp"

namespace headrace::cli {
namespace {

constexpr std::array kCommands = {make_load,  make_copy,  make_pack, make_unpack, make_run,
                                  make_bench, make_stats, make_top,  make_serve,  make_doctor};

/// The program as a whole. dispatch() takes its options.
Usage program_usage() {
  return {.summary = "Files to and from GPU memory at the speed of the link",
          .operands = "COMMAND [OPTIONS] [ARGUMENTS]",
          .options = {{.name = "-h,--help", .help = "Print the help of the program, or of a command"},
                      {.name = "--man", .help = "Print the manual page of the program, or of a command"},
                      {.name = "--completion", .value_name = "bash|zsh|fish", .help = "Print that shell's completion"},
                      {.name = "--version", .help = "Print the version"}},
          .details = R"(Examples:
  headrace load model.safetensors --sha256
  headrace copy model.safetensors /mnt/nvme/
  headrace run --summary -- python train.py
)"};
}

std::string overview(const Usage& program, std::span<const Usage> commands) {
  std::string list;
  for (const Usage& command : commands) list += fmt::format("  {:8}{}\n", command.name, command.summary);
  return fmt::format(R"({}

Usage: headrace {}
       headrace [COMMAND] --help|--man
       headrace --completion bash|zsh|fish
       headrace --version

Commands:
{}
{})",
                     program.summary, program.operands, list, program.details);
}

/// The chosen command's Usage::error_status.
int own_error_status = 0;

int as_error(int usual_status) { return own_error_status != 0 ? own_error_status : usual_status; }

int misuse(Console& console, std::string message, std::string_view command = "") {
  console.fail({Errc::invalid_argument, std::move(message)},
               fmt::format("see 'headrace {}{}--help'", command, command.empty() ? "" : " "));
  return as_error(kExitUsage);
}

int run(Command& command, const Usage& usage, const Arguments& arguments, Console& console) {
  own_error_status = usage.error_status;
  const auto operands = parse(usage, arguments);
  if (!operands) return misuse(console, operands.error().message, usage.name);
  const Result<int> status = command.run(*operands, console);
  if (status) return *status;
  console.fail(status.error());
  return as_error(kExitFailure);
}

int dispatch(Arguments arguments, Console& console) {
  if (arguments.take_flag("--version")) {
    console.line(fmt::format("headrace {}", version()));
    console.conclude(true, {{"version", version()}});
    return kExitSuccess;
  }
  const bool wants_help = arguments.take_flag("--help") || arguments.take_flag("-h");
  const bool wants_manual = arguments.take_flag("--man");
  const bool wants_completion = arguments.take_flag("--completion");
  const std::string name = arguments.take_command_name();

  std::vector<std::unique_ptr<Command>> commands;
  std::vector<Usage> usages;
  for (const auto make : kCommands) {
    Command& command = *commands.emplace_back(make());
    const Usage& usage = usages.emplace_back(command.usage());
    if (usage.name != name || wants_completion) continue;
    if (!wants_help && !wants_manual) return run(command, usage, arguments, console);
    console.page(wants_help ? help(usage) : manual_page(usage));
    return kExitSuccess;
  }

  const Usage program = program_usage();
  if (wants_completion) {
    const Result<std::string> script = completion_script(name, program, usages);
    if (!script) return misuse(console, script.error().message);
    console.page(*script);
    return kExitSuccess;
  }
  if (!name.empty()) return misuse(console, fmt::format("unknown command {}", name));
  if (!wants_help && !wants_manual) return misuse(console, "no command was given");
  console.page(wants_help ? overview(program, usages) : manual_page(program, usages));
  return kExitSuccess;
}

int run_program(Arguments arguments) {
  Console console(arguments.take_flag("--json"));
  int status = kExitFailure;
  try {
    status = dispatch(std::move(arguments), console);
  } catch (const std::bad_alloc&) {
    // Catching it unwinds the stack, which stops the transfers and removes the drafts.
    console.fail({Errc::out_of_memory, "out of memory"});
    status = as_error(kExitFailure);
  }
  if (const Status written = console.output_status(); !written) {
    console.complain(written.error(), "");
    status = as_error(kExitFailure);
  }
  // A signal that came too late to stop anything does not turn a success into a failure.
  return status != kExitSuccess && stop_signal() != 0 ? 128 + stop_signal() : status;
}

}  // namespace
}  // namespace headrace::cli

// NOLINTNEXTLINE(bugprone-exception-escape): any other exception is a bug, and should leave a core where it was thrown.
int main(int argc, char** argv) {
  headrace::cli::prepare_process();
  return headrace::cli::run_program(headrace::cli::Arguments::from(argc, argv));
}
