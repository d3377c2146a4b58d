#include "tensors/format.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/encoding.hpp"
#include "base/printable.hpp"
#include "base/text.hpp"

namespace headrace::safetensors {
namespace {

struct DtypeFacts {
  std::string_view name;
  unsigned bits = 0;
};

// In the order of the enumerators.
constexpr auto kDtypes = std::to_array<DtypeFacts>({
    {"BOOL", 8},    {"F4", 4},      {"F6_E2M3", 6}, {"F6_E3M2", 6},     {"U8", 8},          {"I8", 8},
    {"F8_E5M2", 8}, {"F8_E4M3", 8}, {"F8_E8M0", 8}, {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8}, {"I16", 16},
    {"U16", 16},    {"F16", 16},    {"BF16", 16},   {"I32", 32},        {"U32", 32},        {"F32", 32},
    {"C64", 64},    {"F64", 64},    {"I64", 64},    {"U64", 64},
});
static_assert(kDtypes.size() == static_cast<size_t>(Dtype::u64) + 1);

}  // namespace

std::string_view to_string(Dtype dtype) { return kDtypes[static_cast<size_t>(dtype)].name; }
unsigned bits_of(Dtype dtype) { return kDtypes[static_cast<size_t>(dtype)].bits; }

std::optional<Dtype> parse_dtype(std::string_view text) {
  const auto found = std::ranges::find(kDtypes, text, &DtypeFacts::name);
  if (found == kDtypes.end()) return std::nullopt;
  return static_cast<Dtype>(found - kDtypes.begin());
}

uint64_t read_u64(std::string_view bytes) {
  uint64_t number = 0;
  for (size_t i = 0; i < sizeof number; ++i) number |= uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  return number;
}

std::string u64_bytes(uint64_t number) {
  std::string bytes;
  for (size_t i = 0; i < sizeof number; ++i) bytes += static_cast<char>(number >> (8 * i));
  return bytes;
}

bool is_packed(std::string_view start) { return start.starts_with(kPackedMagic); }

Error damaged(std::string cause) { return {Errc::invalid_argument, std::move(cause), EBADMSG}; }

std::string shown(std::string_view name) {
  constexpr size_t kLongestBytes = 160;
  return "'" + printable(cut_to_bytes(name, kLongestBytes)) + (name.size() > kLongestBytes ? "...'" : "'");
}

uint64_t bytes_in(ConstBuffer item, std::span<const Dimension> dimensions) {
  uint64_t total = item.size;
  for (const Dimension& dimension : dimensions) total *= dimension.count;
  return total;
}

Result<uint64_t> size_of(Dtype dtype, std::span<const uint64_t> shape) {
  if (shape.size() > kMaxDimensions) return Error{Errc::invalid_argument, "has too many dimensions"};
  // An empty tensor must have a possible shape too, since its strides are products of the other lengths.
  uint64_t bits = bits_of(dtype);
  for (const uint64_t length : shape) {
    if (__builtin_mul_overflow(bits, std::max<uint64_t>(length, 1), &bits)) {
      return Error{Errc::invalid_argument, "has too many elements"};
    }
  }
  if (std::ranges::find(shape, 0) != shape.end()) return uint64_t{0};
  if (bits % 8 != 0) return Error{Errc::invalid_argument, "does not fill a whole number of bytes"};
  return bits / 8;
}

std::optional<Error> recognise_impostor(std::string_view start) {
  const std::string text = normalise(start.substr(0, 64));
  if (text.find("git-lfs") != std::string::npos) {
    return damaged("it is a Git LFS pointer and not the file itself; run `git lfs pull`");
  }
  if (text.starts_with("<!doctype") || text.starts_with("<html") || text.starts_with("<?xml")) {
    return damaged("it is a web page, probably the error of a failed download");
  }
  if (start.starts_with("PK\3\4")) return damaged("it is a ZIP archive, such as torch.save writes");
  if (is_packed(start)) return damaged("it is a packed file, where a plain one is needed");
  if (start.starts_with("GGUF")) return damaged("it is a GGUF file");
  // A length may begin with that byte too, but then it ends in zeros.
  if (text.starts_with('{') && text.find('\0') == std::string::npos) {
    return damaged("it is JSON, which is taken for an index only if its name ends in .json");
  }
  return std::nullopt;
}

}  // namespace headrace::safetensors
