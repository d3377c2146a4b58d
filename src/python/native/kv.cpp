#include "headrace/kv_store.hpp"
#include "python/native/integers.hpp"
#include "python/native/memory.hpp"
#include "python/native/operation.hpp"
#include "python/native/task.hpp"

namespace headrace::python {
namespace {

struct BoundKVStore {
  nb::object pages;  // Before the store, whose threads use them until it has gone.
  KVStore store;
  bool is_remote = false;
};

std::string key_of(nb::handle key) {
  if (nb::isinstance<nb::bytes>(key)) return text_of(nb::borrow<nb::bytes>(key));
  throw nb::type_error((std::string("a key must be bytes, not ") + Py_TYPE(key.ptr())->tp_name).c_str());
}

std::vector<std::string> keys_of(nb::handle given) {
  if (nb::isinstance<nb::bytes>(given)) throw nb::type_error("keys must be a sequence of bytes, and not one key");
  std::vector<std::string> keys;
  keys.reserve(nb::len_hint(given));
  for (const nb::handle key : given) keys.push_back(key_of(key));
  return keys;
}

void open_kv_store(BoundKVStore* place, const nb::bytes& root, nb::object pages, const nb::bytes& name_space,
                   std::string dtype, std::optional<uint64_t> capacity_bytes, uint32_t pages_per_entry, bool verify,
                   uint8_t packing, const nb::bytes& vllm_folder, const Store* store) {
  const auto& borrowed = nb::cast<const BorrowedPages&>(pages);
  std::vector<Array> arrays;
  for (const nb::handle array : borrowed.arrays) arrays.push_back(nb::cast<const BorrowedArray&>(array).shaped());
  const std::string name = text_of(root);
  const KVOptions options{.name_space = text_of(name_space),
                          .dtype = std::move(dtype),
                          .capacity_bytes = capacity_bytes,
                          .pages_per_entry = pages_per_entry,
                          .verify = verify,
                          .packing = static_cast<Element>(packing),
                          .vllm_folder = text_of(vllm_folder),
                          .backend = is_url(name) ? backend_for(name, store) : nullptr};
  const auto open = [&, engine = shared_engine()] {
    return KVStore::open(engine, name, arrays, borrowed.dimension, options);
  };
  KVStore opened = check(without_gil(open), printable(name));
  new (place) BoundKVStore{std::move(pages), std::move(opened), is_url(name)};
}

size_t look_up_keys(const BoundKVStore& bound, nb::handle given, CallOptions& call) {
  const std::vector<std::string> keys = keys_of(given);
  return check(run_blocking(call, bound.is_remote, [&] { return bound.store.lookup(keys, call.options); }));
}

nb::object sum_of_entries(std::span<const Result<Receipt>> outcomes, bool ignores_dropped) {
  std::optional<Receipt> total;
  for (const Result<Receipt>& outcome : outcomes) {
    if (!outcome && !(ignores_dropped && was_dropped(outcome.error()))) return exception_for(outcome.error());
    if (!outcome || outcome->bytes() == 0) continue;
    total ? total->add(*outcome) : void(total = *outcome);
  }
  return nb::cast(total.value_or(Receipt()));
}

nb::object start_kv_call(nb::handle_t<BoundKVStore> self, bool saves, nb::handle given_keys, nb::handle given_ids,
                         nb::object call, bool raw) {
  const auto& bound = nb::cast<const BoundKVStore&>(self);
  std::vector<std::string> keys = keys_of(given_keys);
  std::vector<uint64_t> ids = integers_of(given_ids, "ids");
  if (raw) std::ranges::replace(ids, nb::cast<const BorrowedPages&>(bound.pages).layout.page_count(), KVStore::kNoPage);
  const Options& options = nb::cast<CallOptions&>(call).options;
  Operation operation = check(without_gil([&] {
    return saves ? bound.store.start_save(std::move(keys), std::move(ids), options)
                 : bound.store.start_load(std::move(keys), std::move(ids), options);
  }));
  const auto summary = [ignores_dropped = saves && !raw](std::span<const Result<Receipt>> outcomes) {
    return sum_of_entries(outcomes, ignores_dropped);
  };
  return adopt_operation(nb::borrow(self), std::move(call), std::move(operation), summary);
}

nb::tuple kv_stats_of(const BoundKVStore& bound) {
  const auto [hits, misses, loaded, loaded_bytes, saved, saved_bytes, lost, dropped, evictions] = bound.store.stats();
  return nb::make_tuple(hits, misses, loaded, loaded_bytes, saved, saved_bytes, lost, dropped, evictions);
}

}  // namespace

void bind_kv(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<BoundKVStore>(module, "KVStore")
      .def("__init__", &open_kv_store, "root"_a, "pages"_a, "namespace"_a, "dtype"_a, "capacity"_a.none(),
           "pages_per_entry"_a, "verify"_a, "packing"_a, "vllm_folder"_a, "store"_a.none())
      .def("lookup", &look_up_keys, "keys"_a, "options"_a)
      .def("start", &start_kv_call, "saves"_a, "keys"_a, "ids"_a, "options"_a, "raw"_a)
      .def("name_of",
           [](const BoundKVStore& bound, nb::handle key) { return bytes_of(check(bound.store.name_of(key_of(key)))); })
      .def("stats", &kv_stats_of);
  module.def("parse_size", [](std::string_view text) { return check(parse_size(text)); });
}

}  // namespace headrace::python
