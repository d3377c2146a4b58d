#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "tensors/format.hpp"
#include "tensors/json.hpp"

namespace headrace::safetensors {
namespace {

Error bad_tensor(const Tensor& tensor, std::string_view clause) {
  return damaged(fmt::format("tensor {} {}", shown(tensor.name), clause));
}

/// Collects the entries and checks each by itself. Offsets are left as they stand, counted from the end of the header.
class HeaderReader final : public JsonVisitor {
 public:
  Status visit(const JsonValue& value) override {
    switch (value.depth) {
      case 0: return value.kind == Kind::object ? Status() : damaged("the header is not a JSON object");
      case 1: return begin_entry(value);
      case 2: return in_tensor_ ? begin_field(value) : add_metadata(value);
      default: return numbers_ != nullptr ? add_number(value) : Status();
    }
  }

  Result<Header> finish() {
    if (const Status ended = end_entry(); !ended) return ended.error();
    return std::move(header_);
  }

 private:
  using Kind = JsonValue::Kind;

  struct Fields {
    std::optional<Dtype> dtype;
    std::optional<std::vector<uint64_t>> shape;
    std::optional<std::vector<uint64_t>> offsets;
  };

  Error refuse(std::string_view clause) const { return bad_tensor(header_.tensors.back(), clause); }

  Status begin_entry(const JsonValue& value) {
    if (Status ended = end_entry(); !ended) return ended;
    if (value.key != kMetadataKey) {
      in_tensor_ = true;
      header_.tensors.push_back({.name = std::string(value.key)});
      return value.kind == Kind::object ? Status() : refuse("is not described by a JSON object");
    }
    if (header_.metadata) return damaged("the header has __metadata__ twice");
    if (value.kind == Kind::null) return {};
    header_.metadata.emplace();
    return value.kind == Kind::object ? Status() : damaged("__metadata__ is not a JSON object");
  }

  Status add_metadata(const JsonValue& value) {
    if (value.kind != Kind::string) return damaged(fmt::format("the metadata {} is not a string", shown(value.key)));
    header_.metadata->insert_or_assign(std::string(value.key), value.text);
    return {};
  }

  Status begin_field(const JsonValue& value) {
    numbers_ = nullptr;
    if (value.key == "shape") return begin_numbers(value, fields_.shape);
    if (value.key == "data_offsets") return begin_numbers(value, fields_.offsets);
    if (value.key != "dtype") return {};
    if (fields_.dtype) return refuse("has dtype twice");
    fields_.dtype = parse_dtype(value.text);
    return fields_.dtype ? Status() : refuse("has the unknown dtype " + shown(value.text));
  }

  Status begin_numbers(const JsonValue& value, std::optional<std::vector<uint64_t>>& field) {
    if (field) return refuse(fmt::format("has {} twice", value.key));
    if (value.kind != Kind::array) return refuse(fmt::format("has no list for its {}", value.key));
    numbers_ = &field.emplace();
    numbers_->reserve(2);
    return {};
  }

  Status add_number(const JsonValue& value) {
    if (value.kind != Kind::count) return refuse("has a length or an offset that is not a whole number from 0 up");
    if (numbers_->size() == kMaxDimensions) return refuse("has too many dimensions or offsets");
    numbers_->push_back(value.count);
    return {};
  }

  Status end_entry() {
    if (!std::exchange(in_tensor_, false)) return {};
    numbers_ = nullptr;
    auto [dtype, shape, offsets] = std::exchange(fields_, {});
    if (!dtype) return refuse("has no dtype");
    if (!shape) return refuse("has no shape");
    if (!offsets || offsets->size() != 2) return refuse("does not have two data_offsets");
    const uint64_t begin = offsets->front();
    const uint64_t end = offsets->back();
    if (end < begin) return refuse(fmt::format("ends at {}, before it starts at {}", end, begin));
    const Result<uint64_t> size = size_of(*dtype, *shape);
    if (!size) return refuse(size.error().message);
    if (*size != end - begin) {
      return refuse(fmt::format("takes {} bytes by its shape and dtype, but {} by its offsets", *size, end - begin));
    }

    Tensor& tensor = header_.tensors.back();
    tensor = {std::move(tensor.name), *dtype, std::move(*shape), begin, *size};
    return {};
  }

  Header header_;
  bool in_tensor_ = false;
  Fields fields_;
  std::vector<uint64_t>* numbers_ = nullptr;  // The list of fields_ that is being read.
};

/// Bytes that belong to no tensor are refused too: they could make the file one of another kind as well.
Status check_coverage(std::span<const Tensor> tensors, uint64_t data_bytes) {
  uint64_t end = 0;
  const Tensor* previous = nullptr;
  for (const Tensor& tensor : tensors) {
    if (tensor.offset < end) return bad_tensor(tensor, "overlaps " + shown(previous->name));
    if (tensor.offset > data_bytes) {
      return bad_tensor(tensor, fmt::format("starts at {}, beyond the {} bytes of data", tensor.offset, data_bytes));
    }
    if (tensor.offset > end) return bad_tensor(tensor, fmt::format("follows {} unused bytes", tensor.offset - end));
    end += tensor.size_bytes;
    if (end > data_bytes) {
      return damaged(fmt::format("the file is cut short: it has {} of {} bytes of data, and ends inside tensor {}",
                                 data_bytes, tensors.back().offset + tensors.back().size_bytes, shown(tensor.name)));
    }
    previous = &tensor;
  }
  if (end < data_bytes) return damaged(fmt::format("{} unused bytes follow the last tensor", data_bytes - end));
  return {};
}

Status check_names(std::span<const Tensor> tensors) {
  std::unordered_set<std::string_view> names(tensors.size());
  for (const Tensor& tensor : tensors) {
    if (!names.insert(tensor.name).second) return bad_tensor(tensor, "is in the header twice");
  }
  return {};
}

}  // namespace

Result<uint64_t> header_bytes(std::string_view start, uint64_t file_bytes) {
  if (start.size() < kLengthBytes || file_bytes < kLengthBytes) {
    return damaged(file_bytes == 0 ? "the file is empty" : "the file is cut short: it ends inside its first 8 bytes");
  }
  const uint64_t length = read_u64(start);
  if (length <= kMaxHeaderBytes && length <= file_bytes - kLengthBytes) return kLengthBytes + length;

  if (const std::optional<Error> impostor = recognise_impostor(start)) return *impostor;
  if (length > kMaxHeaderBytes) {
    return damaged(fmt::format("the header claims {} bytes, and the limit is {}; this may be a file of another kind",
                               length, kMaxHeaderBytes));
  }
  return damaged(fmt::format("the file is cut short: it has {} bytes, and its header alone takes {}", file_bytes,
                             kLengthBytes + length));
}

Result<Header> parse_header(std::string_view start, uint64_t file_bytes) {
  const Result<uint64_t> data_offset = header_bytes(start, file_bytes);
  if (!data_offset) return data_offset.error();
  if (start.size() < *data_offset) return Error{Errc::buffer_too_small, "only part of the header was given", EINVAL};

  HeaderReader reader;
  const Status walked = walk_json(start.substr(kLengthBytes, *data_offset - kLengthBytes), "the header", reader);
  Result<Header> header = walked ? reader.finish() : walked.error();
  if (!header) return header;

  std::vector<Tensor>& tensors = header->tensors;
  const auto place = [](const Tensor& tensor) { return std::pair(tensor.offset, tensor.size_bytes); };
  if (!std::ranges::is_sorted(tensors, {}, place)) std::ranges::stable_sort(tensors, {}, place);
  if (const Status distinct = check_names(tensors); !distinct) return distinct.error();
  if (const Status covered = check_coverage(tensors, file_bytes - *data_offset); !covered) return covered.error();
  for (Tensor& tensor : tensors) tensor.offset += *data_offset;
  return header;
}

}  // namespace headrace::safetensors
