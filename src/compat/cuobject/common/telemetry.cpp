#include "compat/cuobject/common/telemetry.hpp"

#include <mutex>

#include "base/printable.hpp"
#include "base/text.hpp"
#include "compat/cuobject/common/span.hpp"
#include "os/thread.hpp"

namespace headrace::cuobject {

void Telemetry::set_up(bool use_otel, std::ostream* stream) noexcept {
  const os::Uncancellable uncancellable;
  {
    const std::lock_guard lock(target_lock_);
    target_ = stream;
  }
  makes_spans_ = use_otel && Span::is_built_in();
  if (use_otel && !Span::is_built_in()) error("this build has no OpenTelemetry, so there will be lines but no spans");
}

void Telemetry::set_flags(unsigned flags, unsigned operations) noexcept {
  flags_ = flags;
  operations_ = operations;
  const std::lock_guard lock(target_lock_);
  programs_.setFlags(flags);
}

void Telemetry::emit(unsigned flag, std::string_view text) noexcept {
  try {
    const std::string line = printable(text);
    switch (flag) {
      case CUOBJ_LOG_PATH_INFO: return ours_.logInfo("%s: %s", side_, line.c_str());
      case CUOBJ_LOG_PATH_DEBUG: return ours_.logDebug("%s: %s", side_, line.c_str());
      default: return ours_.logError("%s: %s", side_, line.c_str());
    }
  } catch (...) {
    // Ignored: a line that is lost must not fail the call that it tells of.
  }
}

std::streamsize Telemetry::xsputn(const char* text, std::streamsize count) {
  const std::lock_guard lock(target_lock_);
  try {
    (target_ != nullptr ? *target_ : std::cerr).write(text, count).flush();
  } catch (...) {
    // Ignored: a stream that throws would otherwise silence the next one too.
  }
  return count;
}

std::string describe(const rdma::Choice& choice) {
  std::string text = std::string("transport ").append(to_string(choice.transport));
  if (!choice.nics.empty()) text += " on " + join(choice.nics, " and ");
  return text + ", because " + choice.reason;
}

}  // namespace headrace::cuobject
