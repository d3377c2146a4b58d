#include "serve/http/head.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "s3/protocol/dates.hpp"
#include "serve/http/parser.hpp"

namespace headrace::serve::http {
namespace {

std::string_view date_now() {
  thread_local s3::protocol::Time formatted_time;
  thread_local std::string formatted;
  if (const auto now = s3::protocol::current_time(); now != formatted_time) {
    formatted = s3::protocol::format_http_date(now);
    formatted_time = now;
  }
  return formatted;
}

void append_field_text(std::string& head, std::string_view text) {
  const auto start = static_cast<ptrdiff_t>(head.size());
  head += text;
  const auto is_control = [](unsigned char c) { return (c < ' ' && c != '\t') || c == 0x7f; };
  std::replace_if(head.begin() + start, head.end(), is_control, ' ');
}

}  // namespace

std::string format_head(const Head& head, std::optional<uint64_t> length, bool keep_alive) {
  std::string text;
  text.reserve(512);
  fmt::format_to(std::back_inserter(text), "HTTP/1.1 {} {}\r\nServer: Headrace\r\nDate: {}\r\nConnection: {}\r\n",
                 head.status, reason_of(head.status), date_now(), keep_alive ? "keep-alive" : "close");
  if (!length) {
    text += "Transfer-Encoding: chunked\r\n";
  } else if (head.status != 204 && head.status != 304) {
    text.append("Content-Length: ").append(std::to_string(*length)).append("\r\n");
  }
  for (const auto& [name, value] : head.headers) {
    append_field_text(text, name);
    text += ": ";
    append_field_text(text, value);
    text += "\r\n";
  }
  return text += "\r\n";
}

std::string format_refusal(const Fault& fault, const std::string& xml) {
  Head head{fault.code.status, {{"Content-Type", "application/xml"}}};
  head.headers.insert(head.headers.end(), fault.headers.begin(), fault.headers.end());
  return format_head(head, xml.size(), false) + xml;
}

}  // namespace headrace::serve::http
