#include "s3/http/message.hpp"

#include <cstring>

#include "base/text.hpp"

namespace headrace::s3::http {

Body Body::of(std::string text) {
  const size_t size_bytes = text.size();
  return {size_bytes, [text = std::move(text)](uint64_t offset, std::span<std::byte> into) {
            std::memcpy(into.data(), text.data() + offset, into.size());
            return Status();
          }};
}

std::optional<ContentRange> parse_content_range(std::string_view text) {
  if (take_until(text, ' ') != "bytes") return std::nullopt;
  const Result<uint64_t> first = parse_count(take_until(text, '-'));
  const Result<uint64_t> last = parse_count(take_until(text, '/'));
  const Result<uint64_t> total = parse_count(text);
  if (!first || !last || !total || *first > *last || *last >= *total) return std::nullopt;
  return ContentRange{*first, *last - *first + 1, *total};
}

}  // namespace headrace::s3::http
