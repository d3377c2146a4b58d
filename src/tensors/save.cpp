#include <algorithm>
#include <tuple>
#include <unordered_set>

#include "base/align.hpp"
#include "tensors/format.hpp"
#include "tensors/json.hpp"
#include "tensors/shard_file.hpp"

namespace headrace::safetensors {
namespace {

constexpr uint64_t kFilePageBytes = 4 * kKiB;
// Smaller tensors are better gathered by the page cache than sent to the disk one by one.
constexpr uint64_t kLargeTensorBytes = 128 * kKiB;

uint64_t data_bytes(const Entry& entry) { return bytes_in(entry.data, entry.dimensions); }

/// Such tensors, laid first, are written and read by direct I/O with no partial page between them.
bool fills_pages(const Entry& entry) {
  return data_bytes(entry) >= kLargeTensorBytes && data_bytes(entry) % kFilePageBytes == 0;
}

Error cannot_save(const std::string& name, const std::string& clause) {
  return {Errc::invalid_argument, "cannot save " + shown(name) + ": it " + clause};
}

Status check_entries(std::span<const Entry> entries) {
  std::unordered_set<std::string_view> names(entries.size());
  for (const Entry& entry : entries) {
    if (entry.name == kMetadataKey) return cannot_save(entry.name, "is a name that the format reserves");
    if (!names.insert(entry.name).second) return cannot_save(entry.name, "is given twice");
    const Result<uint64_t> size = size_of(entry.dtype, entry.shape);
    if (!size) return cannot_save(entry.name, size.error().message);
    if (*size != data_bytes(entry)) {
      return cannot_save(entry.name, "takes " + std::to_string(*size) + " bytes by its shape and dtype, but has " +
                                         std::to_string(data_bytes(entry)));
    }
  }
  return {};
}

/// Starts a member of the object that `json` ends in.
Status append_key(std::string& json, const std::string& key) {
  const std::optional<std::string> text = json_string(key);
  if (!text) return cannot_save(key, "is not UTF-8");
  if (!json.ends_with('{')) json += ',';
  json += *text + ':';
  return {};
}

Status append_metadata(std::string& json, const Metadata& metadata) {
  json += '"' + std::string(kMetadataKey) + "\":{";
  for (const auto& [key, value] : metadata) {
    const std::optional<std::string> text = json_string(value);
    if (Status added = text ? append_key(json, key) : cannot_save(key, "is not UTF-8"); !added) return added;
    json += *text;
  }
  json += '}';
  return {};
}

std::string describe_entry(const Entry& entry, uint64_t offset) {
  std::string shape;
  for (const uint64_t length : entry.shape) shape += (shape.empty() ? "" : ",") + std::to_string(length);
  return R"({"dtype":")" + std::string(to_string(entry.dtype)) + R"(","shape":[)" + shape + R"(],"data_offsets":[)" +
         std::to_string(offset) + ',' + std::to_string(offset + data_bytes(entry)) + "]}";
}

/// The header or a tensor, and where it goes.
struct Placed {
  uint64_t offset = 0;
  uint64_t size_bytes = 0;
  Array memory;
};

std::vector<Placed> place(const Layout& layout) {
  std::vector<Placed> all;
  uint64_t end = 0;
  const auto append = [&](ConstBuffer item, const std::vector<Dimension>& dimensions) {
    const uint64_t size_bytes = bytes_in(item, dimensions);
    if (size_bytes != 0) all.push_back({end, size_bytes, {const_cast<void*>(item.data), item.size, dimensions}});
    end += size_bytes;
  };
  append({layout.header.data(), layout.header.size()}, {});
  for (const Entry* entry : layout.entries) append(entry->data, entry->dimensions);
  return all;
}

Status write_all(const Engine& engine, Source target, std::span<const Placed> all, const Options& options) {
  RangeList list;
  const RangeList::SourceId source = list.add_source(std::move(target));
  for (const Placed& one : all) {
    if (Status added = list.add_array(source, one.offset, one.memory); !added) return added;
  }
  const Result<Receipt> total = total_of(engine.write(list, options));
  return total ? Status() : total.error();
}

/// Unlike an object, a file takes several calls, since its large and its small tensors want different cache policies.
Status replace_file(const Engine& engine, const std::string& path, const std::shared_ptr<Backend>& backend,
                    std::vector<Placed> all, const Options& options) {
  if (Status waited = engine.wait_for_writes(Source::named(path, backend), options); !waited) return waited;
  const auto draft =
      backend->create(path, all.back().offset + all.back().size_bytes, {.follow_link = false}, stop_of(options));
  if (!draft) return draft.error();

  const File file = (*draft)->file();
  const auto is_large = [&](const Placed& one) { return one.size_bytes >= kLargeTensorBytes && !file.sequential(); };
  const std::span<const Placed> small = std::ranges::stable_partition(all, is_large);
  Options for_large = options;
  if (options.cache.value_or(engine.settings().cache) == CachePolicy::automatic) for_large.cache = CachePolicy::bypass;

  Status status = write_all(engine, file, std::span(all).first(all.size() - small.size()), for_large);
  // A call keeps no order between its devices, so a sequential file gets one range at a time.
  const size_t step = file.sequential() ? 1 : small.size();
  for (size_t at = 0; status && at < small.size(); at += step) {
    status = write_all(engine, file, small.subspan(at, step), options);
  }
  return status ? (*draft)->publish(stop_of(options)) : status;
}

/// Where a load of the same name will look.
Url file_name_for(const Url& name) {
  const std::string& text = name.text_with_secrets();
  const bool is_bucket = is_in_bucket(name) && std::ranges::count(text, '/') == 2;
  return is_bucket || (text.ends_with('/') && !name.is_http()) ? name.child("model.safetensors") : name;
}

}  // namespace

Result<Layout> lay_out(std::span<const Entry> entries, const std::optional<Metadata>& metadata) {
  if (const Status sound = check_entries(entries); !sound) return sound.error();
  std::vector<const Entry*> order;
  order.reserve(entries.size());
  for (const Entry& entry : entries) order.push_back(&entry);
  // From the widest alignment down, which keeps each tensor aligned without the gaps that the format forbids.
  std::ranges::sort(order, std::less(), [](const Entry* entry) {
    const uint64_t alignment_bits = fills_pages(*entry) ? kFilePageBytes * 8 : bits_of(entry->dtype);
    return std::tuple(~alignment_bits, std::string_view(entry->name));
  });

  Layout layout{.header = std::string(kLengthBytes, '\0') + '{', .entries = order};
  std::string& header = layout.header;
  if (const Status added = metadata ? append_metadata(header, *metadata) : Status(); !added) return added.error();
  uint64_t offset = 0;
  for (const Entry* entry : order) {
    if (const Status added = append_key(header, entry->name); !added) return added.error();
    header += describe_entry(*entry, offset);
    offset += data_bytes(*entry);
  }
  header += '}';

  const bool has_pages = !order.empty() && fills_pages(*order.front());
  header.resize(align_up(header.size(), has_pages ? kFilePageBytes : sizeof(uint64_t)), ' ');
  const uint64_t length = header.size() - kLengthBytes;
  if (length > kMaxHeaderBytes) {
    return Error{Errc::invalid_argument, "cannot save a header of " + format_size(length) + ", which no reader takes"};
  }
  header.replace(0, kLengthBytes, u64_bytes(length));
  return layout;
}

Status save(const Engine& engine, const std::string& path, std::span<const Entry> entries,
            const std::optional<Metadata>& metadata, const Options& options, const std::shared_ptr<Backend>& backend) {
  const Url name = file_name_for(Url(path));
  const Result<std::shared_ptr<Backend>> own = backend_for(name, backend);
  if (!own) return own.error();
  const Result<Layout> layout = lay_out(entries, metadata);
  if (!layout) return layout.error();
  const std::string& text = name.text_with_secrets();
  if (is_url(text)) return write_all(engine, Source::replaced(text, *own), place(*layout), options);
  return replace_file(engine, text, *own, place(*layout), options);
}

}  // namespace headrace::safetensors
