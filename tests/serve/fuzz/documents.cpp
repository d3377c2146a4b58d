// XML bodies, stored records and files of keys. What is read must come back the same when it is written and read again.

#include <cstdlib>

#include "base/encoding.hpp"
#include "serve/api/xml.hpp"
#include "serve/keys.hpp"
#include "serve/store/record.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace headrace::serve;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  if (const auto record = store::decode_record(bytes); record && store::decode_record(encode(*record)) != record) {
    std::abort();
  }
  if (const auto keys = parse_keys(bytes); keys && keys->front().secret_key.empty()) std::abort();
  try {
    api::parse_xml(bytes, "Delete");
  } catch (const Fault&) {
    // Ignored: a refusal is a right answer.
  }
  const api::XmlElement written = api::parse_xml(api::XmlWriter("A").add("Key", bytes).finish(), "A");
  const bool can_be_text = headrace::is_utf8(bytes) && bytes.find('\0') == std::string_view::npos;
  if (written.children.size() != 1 || (can_be_text && written.text_of("Key") != bytes)) std::abort();
  return 0;
}
