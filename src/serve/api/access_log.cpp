#include "serve/api/access_log.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include "s3/protocol/dates.hpp"
#include "s3/protocol/encoding.hpp"

namespace headrace::serve::api {
namespace {

/// One line of JSON in printable ASCII: text from outside is URL-encoded.
std::string format_log_line(const Entry& entry, s3::protocol::Time time) {
  using s3::protocol::uri_encode_path;
  return fmt::format(R"({{"time":"{}","id":"{}","peer":"{}","access_key":"{}","method":"{}","path":"{}",)"
                     R"("operation":"{}","status":{},"error":"{}","received_bytes":{},"sent_bytes":{},"route":"{}",)"
                     R"("seconds":{:.6f}}})"
                     "\n",
                     s3::protocol::format_iso_date(time), entry.id, entry.peer, uri_encode_path(entry.access_key),
                     uri_encode_path(entry.method), uri_encode_path(entry.path), entry.operation, entry.status,
                     entry.error, entry.received_bytes, entry.sent_bytes, entry.by_rdma ? "rdma" : "http",
                     entry.seconds);
}

}  // namespace

Result<std::unique_ptr<AccessLog>> AccessLog::open(const Settings& settings) {
  const std::string& path = settings.access_log;
  os::Descriptor file(path == "-" ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                                  : ::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0640));
  if (!file) return Error::from_errno(errno, "cannot open the access log " + path);
  return std::unique_ptr<AccessLog>(new AccessLog(settings, std::move(file)));
}

void AccessLog::add(const Entry& entry) {
  const std::string line = format_log_line(entry, s3::protocol::current_time());
  const std::lock_guard lock(mutex_);
  const ssize_t written = write(file_.get(), line.data(), line.size());
  const bool failed = written != std::ssize(line);
  if (failed && !failing_) {
    settings_.complain(Error::from_errno(written < 0 ? errno : ENOSPC, "cannot write the access log").message);
  }
  failing_ = failed;
}

}  // namespace headrace::serve::api
