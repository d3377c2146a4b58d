#pragma once

#include <libmnl/libmnl.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/result.hpp"

namespace headrace::doctor::fabric {

using Attributes = std::vector<const nlattr*>;

/// Those of a message, after its fixed header.
Attributes attributes_of(const nlmsghdr& message, size_t header_bytes);
/// Those nested in an attribute. None if it is null.
Attributes attributes_of(const nlattr* nest);
/// The first of the type, or null.
const nlattr* attribute(const Attributes& attributes, uint16_t type);

/// Structures grow with the kernel: what the attribute lacks is zero, and so is all of a null one.
template <typename T>
T payload_of(const nlattr* found) {
  T value{};
  if (found != nullptr) {
    std::memcpy(&value, mnl_attr_get_payload(found), std::min<size_t>(sizeof(T), mnl_attr_get_payload_len(found)));
  }
  return value;
}

/// One question to the kernel.
class NetlinkRequest {
 public:
  NetlinkRequest(int bus, uint16_t type, uint16_t flags = 0);
  NetlinkRequest(const NetlinkRequest&) = delete;
  NetlinkRequest& operator=(const NetlinkRequest&) = delete;

  /// Adds the fixed header, zeroed. It comes before any attribute.
  template <typename T>
  T& header() {
    return *static_cast<T*>(mnl_nlmsg_put_extra_header(message_, sizeof(T)));
  }
  /// There is room for a few small attributes.
  nlmsghdr* message() const { return message_; }

  /// Calls `take` with each message of the answer.
  Status ask(std::function<void(const nlmsghdr&)> take) const;

 private:
  int bus_;
  alignas(nlmsghdr) std::array<char, 512> buffer_{};
  nlmsghdr* message_;
};

/// The interface by which the kernel would send to this numeric address, or empty. Nothing is sent.
std::string interface_towards(std::string_view address);

}  // namespace headrace::doctor::fabric
