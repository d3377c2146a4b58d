#include "s3/fake_store.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <utility>

#include "base/text.hpp"
#include "s3/protocol/checksum.hpp"
#include "s3/protocol/encoding.hpp"
#include "support/scratch.hpp"

namespace headrace::test {
namespace {

namespace wire = s3::protocol;

bool send_all(int socket, std::string_view bytes) {
  return send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL) == static_cast<ssize_t>(bytes.size());
}

std::optional<FakeStore::Request> read_request(int socket) {
  std::string head;
  for (char letter = 0; !head.ends_with("\r\n\r\n"); head += letter) {
    if (recv(socket, &letter, 1, 0) != 1) return std::nullopt;
  }
  std::string_view rest = trim(head);
  FakeStore::Request request{.method = std::string(take_until(rest, ' '))};
  std::string_view target = take_until(rest, ' ');
  const std::string_view path = take_until(target, '?');
  request.key = *wire::uri_decode(path.substr(std::min(path.size(), std::string_view("/b/").size())));
  const wire::Fields query = *wire::parse_query(target);
  for (const auto& [name, value] : query) request.query[name] = value;
  for (take_until(rest, '\n'); !rest.empty();) {
    const std::string name = normalise(take_until(rest, ':'));
    request.headers[name] = trim(take_until(rest, '\n'));
  }
  if (request.headers.contains("expect")) send_all(socket, "HTTP/1.1 100 Continue\r\n\r\n");
  std::string& body = request.body;
  if (request.headers.contains("content-length")) body.resize(std::stoul(request.headers["content-length"]));
  const bool whole = body.empty() || recv(socket, body.data(), body.size(), MSG_WAITALL) == std::ssize(body);
  return whole ? std::optional(std::move(request)) : std::nullopt;
}

std::string etag_of(const std::string& bytes) {
  return '"' + wire::to_hex(wire::digest_of(wire::Algorithm::crc32c, bytes)) + '"';
}

FakeStore::Map metadata_in(FakeStore::Map headers) {
  std::erase_if(headers, [](const auto& header) {
    const std::string& name = header.first;
    return !name.starts_with("x-amz-meta-") && name != "content-type" && name != "content-encoding";
  });
  return headers;
}

rdma::Transfer transfer_of(const rdma::Server& server, const std::string& token, Buffer bytes) {
  return {.buffer = must(server.register_memory(bytes)),
          .token = must(rdma::parse_token(token)),
          .size = bytes.size,
          .requester = must(rdma::parse_address("127.0.0.1"))};
}

}  // namespace

FakeStore::FakeStore()
    : rdma_(must(rdma::Server::create({.transport = rdma::Transport::tcp}))),
      listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t length = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener_.get(), generic, length) != 0 || listen(listener_.get(), SOMAXCONN) != 0 ||
      getsockname(listener_.get(), generic, &length) != 0) {
    throw std::runtime_error("cannot listen on loopback");
  }
  port_ = ntohs(address.sin_port);
  acceptor_ = std::jthread([this] {
    for (int socket = 0; (socket = accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
      const int on = 1;
      setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
      sockets_.emplace_back(socket);
      ++connections_;
      conversations_.emplace_back([this, socket] { converse(socket); });
    }
  });
}

FakeStore::~FakeStore() {
  shutdown(listener_.get(), SHUT_RDWR);
  acceptor_.join();
  for (const os::Descriptor& socket : sockets_) shutdown(socket.get(), SHUT_RDWR);
}

bool FakeStore::can_write_with(const std::string& token) {
  char byte = 0;
  return rdma_.open_channel().write(transfer_of(rdma_, token, {&byte, 1})).status.ok();
}

void FakeStore::converse(int socket) {
  while (std::optional<Request> request = read_request(socket)) {
    std::unique_lock guard = lock();
    Reply reply = answer(*request);
    if (tamper) tamper(*request, reply);
    request->body.clear();
    log.push_back(*request);
    guard.unlock();

    std::string head = fmt::format("HTTP/1.1 {} X\r\ncontent-length: {}\r\n", reply.status, reply.body.size());
    for (const auto& [name, value] : reply.headers) head += fmt::format("{}: {}\r\n", name, value);
    if (request->method == "HEAD") reply.body.clear();
    if (!send_all(socket, head + "\r\n" + reply.body.substr(0, reply.cut_at))) break;
    if (reply.cut_at < reply.body.size() && !reply.stalls) break;
  }
  shutdown(socket, SHUT_RDWR);
}

FakeStore::Reply FakeStore::answer(Request& request) {
  if (request.has_token() && tokens == Tokens::refused) return {501, {{"x-amz-rdma-reply", "501"}}};
  if (request.has_token() && request.query.contains("partNumber") && refuses_part_tokens) {
    return {501, {}, "<Error><Code>NotImplemented</Code></Error>"};
  }
  if (request.method == "DELETE" && request.query.empty()) {
    objects.erase(request.key);
    return {204};
  }
  if (request.query.contains("uploads")) return start_upload(request);
  if (request.method == "HEAD") return head(request);
  if (!request.query.contains("uploadId")) return request.method == "PUT" ? put(request) : get(request);

  const auto upload = uploads.find(request.query["uploadId"]);
  if (upload == uploads.end()) return {404};
  if (request.method == "PUT") return put(request);
  if (request.method == "GET") {
    std::string parts;
    for (const auto& [number, bytes] : upload->second) {
      parts += fmt::format("<Part><PartNumber>{}</PartNumber><Size>{}</Size></Part>", number, bytes.size());
    }
    return {.body = "<ListPartsResult>" + parts + "</ListPartsResult>"};
  }
  Reply reply = request.method == "POST" ? complete_upload(request) : Reply{204};
  uploads.erase(upload);
  return reply;
}

FakeStore::Reply FakeStore::start_upload(const Request& request) {
  Reply reply;
  if (const auto type = request.headers.find("x-amz-checksum-type"); type != request.headers.end()) {
    if (checksums == Checksums::only_composite) return {400, {}, "<Error><Code>InvalidArgument</Code></Error>"};
    if (checksums == Checksums::kept) reply.headers.insert(*type);
  }
  const std::string id = std::to_string(log.size());
  uploads[id] = {};
  upload_headers_[id] = request.headers;
  reply.body = "<InitiateMultipartUploadResult><UploadId>" + id + "</UploadId></InitiateMultipartUploadResult>";
  return reply;
}

FakeStore::Reply FakeStore::complete_upload(const Request& request) {
  const std::string& id = request.query.at("uploadId");
  Map& asked = upload_headers_[id];
  const auto algorithm = wire::parse_algorithm(asked["x-amz-checksum-algorithm"]);
  Description description{.metadata = metadata_in(asked)};
  std::string whole;
  std::string digests;
  for (const auto& [number, bytes] : uploads[id]) {
    whole += bytes;
    description.part_sizes.push_back(bytes.size());
    if (algorithm) digests += wire::digest_of(*algorithm, bytes);
  }
  if (algorithm && checksums != Checksums::ignored) {
    const bool is_full = asked["x-amz-checksum-type"] == "FULL_OBJECT";
    description.checksum_header = header_of(*algorithm);
    description.checksum = wire::to_base64(wire::digest_of(*algorithm, is_full ? whole : digests)) +
                           (is_full ? "" : fmt::format("-{}", uploads[id].size()));
    const auto claimed = request.headers.find(description.checksum_header);
    if (claimed != request.headers.end() && claimed->second != description.checksum) {
      return {400, {}, "<Error><Code>InvalidRequest</Code></Error>"};
    }
  }
  objects[request.key] = std::move(whole);
  descriptions[request.key] = std::move(description);
  return {.body = "<CompleteMultipartUploadResult/>"};
}

/// The body stands for its length, and is not sent.
FakeStore::Reply FakeStore::head(const Request& request) {
  Reply reply = get(request);
  if (reply.status != 200) return reply;
  const Description& description = descriptions[request.key];
  reply.headers.insert(description.metadata.begin(), description.metadata.end());
  if (request.query.contains("partNumber")) {
    reply.status = 206;
    reply.body.resize(description.part_sizes.at(std::stoul(request.query.at("partNumber")) - 1));
  } else if (request.headers.contains("x-amz-checksum-mode") && !description.checksum.empty()) {
    reply.headers[description.checksum_header] = description.checksum;
  }
  return reply;
}

FakeStore::Reply FakeStore::get(const Request& request) {
  if (!objects.contains(request.key)) return {404, {}, "<Error><Code>NoSuchKey</Code></Error>"};
  const std::string& object = objects[request.key];
  Reply reply{.headers = {{"etag", etag_of(object)}}};
  if (!request.headers.contains("range")) return {200, reply.headers, object};
  std::string_view range = std::string_view(request.headers.at("range")).substr(std::string_view("bytes=").size());
  const uint64_t first = must(parse_count(take_until(range, '-')));
  if (first >= object.size()) return {416};
  if (request.has_token() && tokens == Tokens::answered_empty) return reply;

  reply.status = 206;
  reply.body = object.substr(first, must(parse_count(range)) - first + 1);
  reply.headers["content-range"] = fmt::format("bytes {}-{}/{}", first, first + reply.body.size() - 1, object.size());
  if (!request.has_token() || tokens == Tokens::ignored) return reply;
  std::string bytes = std::exchange(reply.body, {});
  move_by_token(request, bytes, reply);
  reply.headers["x-amz-rdma-bytes-transferred"] = std::to_string(bytes.size());
  return reply;
}

FakeStore::Reply FakeStore::put(Request& request) {
  if (heeds_conditions) {
    const bool exists = objects.contains(request.key);
    const bool has_if_match = request.headers.contains("if-match");
    if (has_if_match && !exists) return {404, {}, "<Error><Code>NoSuchKey</Code></Error>"};
    if ((has_if_match && request.headers["if-match"] != etag_of(objects[request.key])) ||
        (request.headers.contains("if-none-match") && exists)) {
      return {412, {}, "<Error><Code>PreconditionFailed</Code></Error>"};
    }
  }
  Reply reply;
  if (request.has_token() && tokens != Tokens::ignored) {
    request.body.resize(must(rdma::parse_token(request.headers["x-amz-rdma-token"])).size);
    move_by_token(request, request.body, reply);
  }
  reply.headers["etag"] = etag_of(request.body);
  Description description{.metadata = metadata_in(request.headers)};
  for (const wire::Algorithm algorithm : wire::kChecksumAlgorithms) {
    const std::string name(header_of(algorithm));
    if (checksums == Checksums::ignored || !request.headers.contains(name)) continue;
    description.checksum_header = name;
    reply.headers[name] = description.checksum = wire::to_base64(wire::digest_of(algorithm, request.body));
  }
  const bool is_part = request.query.contains("uploadId");
  if (!is_part) descriptions[request.key] = std::move(description);
  (is_part ? uploads[request.query["uploadId"]][std::stoi(request.query["partNumber"])] : objects[request.key]) =
      request.body;
  return reply;
}

void FakeStore::move_by_token(const Request& request, std::string& bytes, Reply& reply) {
  if (tokens == Tokens::half_moved) bytes.resize(bytes.size() / 2);
  const rdma::Transfer transfer =
      transfer_of(rdma_, request.headers.at("x-amz-rdma-token"), {bytes.data(), bytes.size()});
  rdma::Channel channel = rdma_.open_channel();
  const rdma::Completion done = request.method == "GET" ? channel.write(transfer) : channel.read(transfer);
  if (!done.status) reply.status = 500;
  reply.headers["x-amz-rdma-reply"] = std::to_string(reply.status);
}

}  // namespace headrace::test
