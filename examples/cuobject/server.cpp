// Keeps objects in memory for one client at a time. It trusts its clients, so run it on a private network.

#include <cuobjserver.h>

#include <array>
#include <cerrno>
#include <map>
#include <sstream>

#include "control.hpp"

namespace {

constexpr size_t kLargestObject = 16 << 20;

class Store {
 public:
  explicit Store(const char* address) : server_(address, 0, CUOBJ_PROTO_RDMA_DC_V1) {
    require(server_.isConnected(), "cuObjServer did not start");
    channel_ = server_.allocateChannelId();
    staging_.reset(static_cast<char*>(server_.allocHostBuffer(kLargestObject)));
    buffer_ = server_.registerBuffer(staging_.get(), kLargestObject);
    require(buffer_ != nullptr, "cannot register a buffer");
  }

  ssize_t answer(const std::string& request) {
    std::string verb;
    std::string key;
    std::string token;
    size_t offset = 0;
    size_t size = 0;
    if (!(std::istringstream(request) >> verb >> key >> offset >> size >> token)) return -EINVAL;
    const uint64_t remote_start = std::strtoull(token.c_str(), nullptr, 16);  // A token begins with its address.

    if (verb == "PUT") {
      if (offset != 0 || size > kLargestObject) return -EFBIG;
      const ssize_t moved = server_.handlePutObject(key, buffer_, remote_start, size, token, channel_);
      if (moved >= 0) objects_[key].assign(staging_.get(), size);
      return moved;
    }
    const auto object = objects_.find(key);
    if (object == objects_.end()) return -ENOENT;
    if (offset > object->second.size()) return -ERANGE;
    size = object->second.copy(staging_.get(), size, offset);
    return server_.handleGetObject(key, buffer_, remote_start, size, token, channel_);
  }

 private:
  // It outlives the server that has it registered.
  std::unique_ptr<char, void (*)(void*)> staging_{nullptr, std::free};
  cuObjServer server_;
  uint16_t channel_ = INVALID_CHANNEL_ID;
  rdma_buffer* buffer_ = nullptr;
  std::map<std::string, std::string> objects_;
};

std::string port_of(int listener) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  std::array<char, NI_MAXSERV> port{};
  getsockname(listener, address, &length);
  getnameinfo(address, length, nullptr, 0, port.data(), port.size(), NI_NUMERICSERV);
  return port.data();
}

}  // namespace

int main(int count, char** arguments) {
  require(count == 3, "usage: server ADDRESS PORT, where port 0 takes any");
  cuObjServer::setupTelemetry(false, &std::cerr);
  cuObjServer::setTelemFlags(CUOBJ_LOG_PATH_INFO | CUOBJ_LOG_PATH_ERROR);
  Store store(arguments[1]);

  const int listener = open_socket(arguments[1], arguments[2], bind);
  require(listen(listener, SOMAXCONN) == 0, "cannot listen");
  std::cout << "listening on port " << port_of(listener) << '\n' << std::flush;
  for (int client = 0; (client = accept(listener, nullptr, nullptr)) >= 0; close(client)) {
    for (std::string request; !(request = receive_line(client)).empty();) {
      send_line(client, std::to_string(store.answer(request)));
    }
  }
}
