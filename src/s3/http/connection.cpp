#include "s3/http/connection.hpp"

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <utility>

#include "base/text.hpp"
#include "headrace/units.hpp"
#include "headrace/version.hpp"
#include "s3/http/authorities.hpp"
#include "s3/http/url.hpp"

namespace headrace::s3::http {
namespace {

constexpr long kSocketBufferBytes = 512 * kKiB;
constexpr long kMostRedirects = 8;
constexpr size_t kMostHeaders = 1000;
constexpr size_t kLongestDocument = 16 * kMiB;  // A page of 1,000 of the longest keys, escaped, has 3 MiB.
// Unless it is paused, libcurl reads on for as long as the socket has bytes, and each would be copied twice. A short
// body still comes whole, so that its socket can be kept though nobody reads it.
constexpr size_t kUsualSurplusBytes = 64 * kKiB;
constexpr int kStopCheckMilliseconds = 50;

bool fits_in_header(std::string_view text) {
  return std::ranges::none_of(text, [](unsigned char letter) { return letter < ' ' && letter != '\t'; });
}

std::string text_of(CURL* easy, CURLINFO what) {
  const char* text = nullptr;
  curl_easy_getinfo(easy, what, &text);
  return text != nullptr ? text : "";
}

}  // namespace

struct Connection::Handles {
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi{curl_multi_init(), curl_multi_cleanup};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy{curl_easy_init(), curl_easy_cleanup};
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers{nullptr, curl_slist_free_all};
  std::array<char, CURL_ERROR_SIZE> message{};

  void add_header(const std::string& line) {
    curl_slist* longer = curl_slist_append(headers.get(), line.c_str());
    if (longer == nullptr) throw std::bad_alloc();
    if (!headers) headers.reset(longer);
  }
};

/// What libcurl calls. No exception may pass through it.
struct Connection::Callbacks {
  template <typename Work>
  static bool guarded(Connection& self, const Work& work) noexcept {
    try {
      work();
      self.last_progress_ = Clock::now();
    } catch (...) {
      self.failure_ = Error{Errc::out_of_memory, "out of memory", ENOMEM};
    }
    return !self.failure_;
  }

  static size_t header(char* line, size_t /*one*/, size_t size_bytes, Connection* self) {
    return guarded(*self, [&] { self->take_header({line, size_bytes}); }) ? size_bytes : 0;
  }

  static size_t write(char* data, size_t /*one*/, size_t size_bytes, Connection* self) {
    if (self->room_.empty() && self->surplus_.size() > self->surplus_limit_) {
      self->paused_ = true;
      return CURL_WRITEFUNC_PAUSE;
    }
    return guarded(*self, [&] { self->take_body(std::as_bytes(std::span(data, size_bytes))); }) ? size_bytes : 0;
  }

  static size_t read(char* data, size_t /*one*/, size_t room_bytes, Connection* self) {
    const Body& body = self->request_.body;
    const std::span into(data, std::min<uint64_t>(room_bytes, body.size_bytes - self->sent_bytes_));
    if (into.empty()) return 0;
    const auto fill = [&] {
      if (Status got = body.read(self->sent_bytes_, std::as_writable_bytes(into)); !got) self->failure_ = got.error();
      self->sent_bytes_ += into.size();
    };
    return guarded(*self, fill) ? into.size() : CURL_READFUNC_ABORT;
  }

  /// libcurl starts over when a kept socket turns out to be closed.
  static int seek(Connection* self, curl_off_t offset, int /*from_start*/) {
    self->sent_bytes_ = offset;
    return CURL_SEEKFUNC_OK;
  }

  static curl_socket_t open_socket(Connection* self, curlsocktype /*purpose*/, curl_sockaddr* address) {
    if (self->request_.follows_redirects && is_metadata_address(address->addr)) {
      guarded(*self, [&] { self->failure_ = Error{Errc::permission_denied, "it leads to a metadata address"}; });
      return CURL_SOCKET_BAD;
    }
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
  }
};

Connection::Connection(ConnectionSettings settings) : settings_(std::move(settings)) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  handles_ = std::make_unique<Handles>();
  if (started != CURLE_OK || !handles_->multi || !handles_->easy) throw std::bad_alloc();
}

Connection::~Connection() { finish(); }

Status Connection::configure() {
  const Result<Url> url = parse_url(request_.url);
  if (!url) return url.error();

  handles_->headers.reset();
  handles_->message[0] = '\0';
  for (const auto& [name, value] : request_.headers) {
    if (!fits_in_header(value)) return Error{Errc::invalid_argument, "the value for " + name + " has a line break"};
    // libcurl leaves out "name:", and takes "name;" for a header with no value.
    handles_->add_header(std::string(name).append(trim(value).empty() ? ";" : ": " + value));
  }
  handles_->add_header(request_.asks_before_body ? "Expect: 100-continue" : "Expect:");

  CURL* easy = handles_->easy.get();
  curl_easy_reset(easy);
  const auto set = [easy](CURLoption option, auto value) { curl_easy_setopt(easy, option, value); };
  set(CURLOPT_URL, request_.url.c_str());
  set(CURLOPT_PATH_AS_IS, 1L);  // "a/../b" is a key like any other.
  set(CURLOPT_HTTPHEADER, handles_->headers.get());
  set(CURLOPT_USERAGENT, fmt::format("headrace/{}", version()).c_str());
  set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});  // HTTP/2 gains nothing with one request to a socket.
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_TCP_KEEPALIVE, 1L);
  set(CURLOPT_BUFFERSIZE, kSocketBufferBytes);
  set(CURLOPT_UPLOAD_BUFFERSIZE, kSocketBufferBytes);
  set(CURLOPT_ERRORBUFFER, handles_->message.data());
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  if (!request_.may_use_proxy || is_loopback(url->host)) set(CURLOPT_PROXY, "");
  if (!settings_.ca_bundle.empty()) {
    std::error_code ignored;  // libcurl reports what it cannot read.
    const bool is_folder = url->tls && std::filesystem::is_directory(settings_.ca_bundle, ignored);
    set(is_folder ? CURLOPT_CAPATH : CURLOPT_CAINFO, settings_.ca_bundle.c_str());
    set(is_folder ? CURLOPT_CAINFO : CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  } else if (const char* bundle = url->tls ? system_ca_bundle() : nullptr) {
    set(CURLOPT_CAINFO, bundle);
  }
  if (request_.follows_redirects) {
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, kMostRedirects);
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    set(CURLOPT_REDIR_PROTOCOLS_STR, url->tls ? "https" : "http,https");
#else
    set(CURLOPT_REDIR_PROTOCOLS, long{url->tls ? CURLPROTO_HTTPS : CURLPROTO_HTTP | CURLPROTO_HTTPS});
#endif
  }

  if (request_.method == "HEAD") {
    set(CURLOPT_NOBODY, 1L);
  } else if (request_.method != "GET") {
    set(CURLOPT_CUSTOMREQUEST, request_.method.c_str());
    set(CURLOPT_UPLOAD, request_.method == "DELETE" ? 0L : 1L);
    set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(request_.body.size_bytes));
  }

  set(CURLOPT_HEADERFUNCTION, Callbacks::header);
  set(CURLOPT_WRITEFUNCTION, Callbacks::write);
  set(CURLOPT_READFUNCTION, Callbacks::read);
  set(CURLOPT_SEEKFUNCTION, Callbacks::seek);
  set(CURLOPT_OPENSOCKETFUNCTION, Callbacks::open_socket);
  for (const CURLoption argument :
       {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_READDATA, CURLOPT_SEEKDATA, CURLOPT_OPENSOCKETDATA}) {
    set(argument, this);
  }
  return {};
}

Result<Head> Connection::send(Request request, const StopCondition& stop) {
  finish();
  if (const std::optional<Errc> why = stop.check()) return stop_error(*why);
  request_ = std::move(request);
  stop_ = stop;
  if (Status configured = configure(); !configured) return configured.error();
  if (curl_multi_add_handle(handles_->multi.get(), handles_->easy.get()) != CURLM_OK) throw std::bad_alloc();
  over_ = false;
  surplus_limit_ = kUsualSurplusBytes;

  pump([this] { return has_head_; });
  if (!has_head_) return failure_.value_or(Error{Errc::io_error, "the server's answer broke off", ECONNRESET});
  head_.url = text_of(handles_->easy.get(), CURLINFO_EFFECTIVE_URL);
  head_.peer = text_of(handles_->easy.get(), CURLINFO_PRIMARY_IP);
  return head_;
}

Result<size_t> Connection::receive(std::span<std::byte> into, const Observer& observer) {
  const size_t waiting_bytes = std::min(into.size(), surplus_.size() - surplus_taken_);
  std::memcpy(into.data(), surplus_.data() + surplus_taken_, waiting_bytes);
  if (observer) observer(into.first(waiting_bytes));
  surplus_taken_ += waiting_bytes;
  if (surplus_taken_ == surplus_.size()) {
    surplus_.clear();
    surplus_taken_ = 0;
  }

  room_ = into.subspan(waiting_bytes);
  observer_ = &observer;
  pump([this] { return room_.empty(); });
  const size_t received_bytes = into.size() - std::exchange(room_, {}).size();
  if (received_bytes == 0 && failure_) return *failure_;
  return received_bytes;
}

Result<std::string> Connection::receive_text() {
  surplus_limit_ = kLongestDocument;
  pump([this] { return surplus_.size() > kLongestDocument; });
  if (failure_) return *failure_;
  if (surplus_.size() > kLongestDocument) {
    return Error{Errc::unsupported, "the server's answer is longer than " + format_size(kLongestDocument)};
  }
  return std::exchange(surplus_, {}).substr(std::exchange(surplus_taken_, 0));
}

void Connection::finish() {
  curl_multi_remove_handle(handles_->multi.get(), handles_->easy.get());
  over_ = true;
  paused_ = false;
  request_ = {};
  stop_ = {};
  stopped_at_.reset();
  sent_bytes_ = 0;
  head_ = {};
  has_head_ = false;
  room_ = {};
  surplus_.clear();
  surplus_taken_ = 0;
  failure_.reset();
}

void Connection::pump(const std::function<bool()>& is_enough) {
  CURLM* multi = handles_->multi.get();
  last_progress_ = Clock::now();  // The time between calls is the caller's doing.
  while (!over_ && !is_enough()) {
    if (std::exchange(paused_, false)) resume();
    int count = 0;
    if (curl_multi_perform(multi, &count) != CURLM_OK) throw std::bad_alloc();
    if (const CURLMsg* outcome = curl_multi_info_read(multi, &count)) {
      over_ = true;
      if (outcome->data.result != CURLE_OK && !failure_) failure_ = error_of(outcome->data.result);
    } else if (std::optional<Error> cause = failure_ ? failure_ : reason_to_give_up()) {
      over_ = true;
      failure_ = std::move(cause);
    } else if (!is_enough()) {
      curl_multi_poll(multi, nullptr, 0, kStopCheckMilliseconds, nullptr);
    }
  }
}

void Connection::resume() {
  const CURLcode code = curl_easy_pause(handles_->easy.get(), CURLPAUSE_CONT);
  if (code != CURLE_OK && !failure_) failure_ = error_of(code);
}

std::optional<Error> Connection::reason_to_give_up() {
  const Deadline now = Clock::now();
  if (const std::optional<Errc> why = stop_.check()) {
    stopped_at_ = stopped_at_.value_or(now);
    if (now - *stopped_at_ >= request_.grace) return stop_error(*why);
  }
  const std::chrono::duration<double> limit = settings_.timeout * request_.patience;
  if (now - last_progress_ < limit) return std::nullopt;
  return Error{Errc::io_error, fmt::format("the server was silent for {:g} s", limit.count()), ETIMEDOUT};
}

Error Connection::error_of(int curl_code) const {
  const auto code = static_cast<CURLcode>(curl_code);
  std::string cause = handles_->message[0] != '\0' ? handles_->message.data() : curl_easy_strerror(code);
  long number = 0;
  curl_easy_getinfo(handles_->easy.get(), CURLINFO_OS_ERRNO, &number);
  switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
      return {Errc::permission_denied,
              fmt::format("the server's certificate fails the check against {} ({}); AWS_CA_BUNDLE names the "
                          "authorities to trust",
                          settings_.ca_bundle.empty() ? "the system's authorities" : settings_.ca_bundle, cause)};
    case CURLE_SSL_CACERT_BADFILE:
      return {Errc::invalid_argument, "the CA bundle is not a readable PEM file: " + cause};
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_TOO_MANY_REDIRECTS:
    case CURLE_URL_MALFORMAT: return {Errc::unsupported, std::move(cause)};
    case CURLE_OUT_OF_MEMORY: return {Errc::out_of_memory, std::move(cause), ENOMEM};
    case CURLE_COULDNT_CONNECT:
      if (number != 0) cause += " (" + Error::from_errno(static_cast<int>(number), "").message + ")";
      return {Errc::io_error, std::move(cause), static_cast<int>(number)};
    default: return {Errc::io_error, std::move(cause), EIO};
  }
}

void Connection::take_header(std::string_view line) {
  if (has_head_) return;  // A trailer.
  line = trim(line);
  if (line.starts_with("HTTP/")) {
    long status = 0;
    curl_easy_getinfo(handles_->easy.get(), CURLINFO_RESPONSE_CODE, &status);
    head_ = {.status = static_cast<int>(status)};
  } else if (line.empty()) {
    const bool leads_on = request_.follows_redirects && head_.status / 100 == 3 && !head_.header("location").empty();
    has_head_ = head_.status >= 200 && !leads_on;
  } else if (head_.headers.size() == kMostHeaders) {
    failure_ = Error{Errc::unsupported, fmt::format("the server sent more than {} headers", kMostHeaders)};
  } else {
    std::string name = normalise(take_until(line, ':'));
    head_.headers.push_back({std::move(name), std::string(trim(line))});
  }
}

void Connection::take_body(std::span<const std::byte> bytes) {
  if (const size_t fitting_bytes = std::min(bytes.size(), room_.size()); fitting_bytes > 0) {
    std::memcpy(room_.data(), bytes.data(), fitting_bytes);
    if (*observer_) (*observer_)(bytes.first(fitting_bytes));
    room_ = room_.subspan(fitting_bytes);
    bytes = bytes.subspan(fitting_bytes);
  }
  surplus_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

}  // namespace headrace::s3::http
