#include "doctor/frame/facts.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "doctor/frame/text.hpp"

namespace headrace::doctor {
namespace {

template <typename T>
const T* look_up(const ByName<T>& map, std::string_view key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

}  // namespace

std::optional<uint64_t> Counter::rise() const {
  if (!earlier || total < *earlier) return std::nullopt;
  return total - *earlier;
}

Thing& Thing::set(std::string_view key, std::string_view text, Nature nature) {
  text = trim(text);
  if (!text.empty()) values[std::string(key)] = {std::string(text), nature};
  return *this;
}

Thing& Thing::set_number(std::string_view key, std::optional<double> number, Nature nature) {
  return number ? set(key, fmt::format("{}", *number), nature) : *this;
}

Thing& Thing::count(std::string_view key, std::optional<uint64_t> total) {
  if (!total) return *this;
  const auto [at, is_new] = counters.try_emplace(std::string(key));
  Counter& counter = at->second;
  if (!is_new && !counter.earlier) counter.earlier = counter.total;
  counter.total = *total;
  return *this;
}

std::string_view Thing::text(std::string_view key) const {
  const Value* value = look_up(values, key);
  return value != nullptr ? std::string_view(value->text) : std::string_view();
}

std::optional<double> Thing::number(std::string_view key) const { return leading_number(text(key)); }

const Counter* Thing::counter(std::string_view key) const { return look_up(counters, key); }

std::optional<uint64_t> Thing::total(std::string_view key) const {
  const Counter* found = counter(key);
  return found != nullptr ? std::optional(found->total) : std::nullopt;
}

std::optional<uint64_t> Thing::rise(std::string_view key) const {
  const Counter* found = counter(key);
  return found != nullptr ? found->rise() : std::nullopt;
}

std::string Event::time() const {
  if (!age_s) return when;
  if (*age_s < 120) return fmt::format("{:.0f} s ago", *age_s);
  return *age_s < 7200 ? fmt::format("{:.0f} min ago", *age_s / 60) : fmt::format("{:.0f} h ago", *age_s / 3600);
}

Thing& Facts::thing(std::string_view kind, std::string_view name) {
  const auto [at, is_new] = things_[std::string(kind)].try_emplace(std::string(name));
  if (is_new) at->second.id = {std::string(kind), std::string(name)};
  return at->second;
}

Thing& Facts::another(std::string_view kind, std::string_view stem) {
  std::string name(stem);
  for (size_t number = things_[std::string(kind)].size() + 1; find(kind, name) != nullptr; ++number) {
    name = fmt::format("{} {}", stem, number);
  }
  return thing(kind, name);
}

void Facts::miss(Gap gap) {
  // A second reading misses the same things again. The search is bounded, so that bad input cannot make it slow.
  constexpr size_t kRemembered = 256;
  const auto recent = gaps.end() - static_cast<ptrdiff_t>(std::min(gaps.size(), kRemembered));
  if (std::find(recent, gaps.end(), gap) == gaps.end()) gaps.push_back(std::move(gap));
}

const Thing* Facts::find(std::string_view kind, std::string_view name) const {
  const ByName<Thing>* of_kind = look_up(things_, kind);
  return of_kind != nullptr ? look_up(*of_kind, name) : nullptr;
}

std::vector<const Thing*> Facts::all(std::string_view kind) const {
  std::vector<const Thing*> found;
  if (const ByName<Thing>* of_kind = look_up(things_, kind)) {
    for (const auto& [name, thing] : *of_kind) found.push_back(&thing);
  }
  return found;
}

std::vector<const Thing*> Facts::all() const {
  std::vector<const Thing*> found;
  for (const auto& [kind, of_kind] : things_) {
    for (const auto& [name, thing] : of_kind) found.push_back(&thing);
  }
  return found;
}

void Facts::merge(const Facts& later) {
  for (const Thing* from : later.all()) {
    Thing& into = thing(from->id.kind, from->id.name);
    for (const auto& [key, value] : from->values) into.values[key] = value;
    for (const auto& [key, counter] : from->counters) into.count(key, counter.earlier).count(key, counter.total);
  }
  events.insert(events.end(), later.events.begin(), later.events.end());
  for (const Gap& gap : later.gaps) miss(gap);
  if (later.interval_s) interval_s = later.interval_s;
}

std::string_view value_of(const Facts& facts, std::string_view kind, std::string_view key) {
  const Thing* thing = facts.find(kind, kind);
  return thing != nullptr ? thing->text(key) : std::string_view();
}

}  // namespace headrace::doctor
