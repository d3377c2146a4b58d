#pragma once

#include <cstdlib>
#include <string_view>
#include <utility>

#include "base/text.hpp"

namespace headrace {

/// Sets fields one by one and calls validate() after each, so that an error can say which value was at fault. It does
/// nothing after the first error. A parser takes trimmed text, and gives the field's value or a Result of it.
template <typename AnySettings>
class SettingsReader {
 public:
  explicit SettingsReader(AnySettings settings = {}) : settings_(std::move(settings)) {}

  /// `origin` says where the text stands. Blank text counts as unset.
  template <typename Parser, typename Field>
  SettingsReader& take(std::string_view origin, std::string_view text, const Parser& parse,
                       Field AnySettings::* field) {
    if (!status_ || trim(text).empty()) return *this;
    Status valid = store(parse(trim(text)), settings_.*field);
    if (valid) valid = settings_.validate();
    if (!valid) status_ = within(origin, valid.error());
    return *this;
  }

  /// The same from an environment variable.
  template <typename Parser, typename Field>
  SettingsReader& read(const char* variable, const Parser& parse, Field AnySettings::* field) {
    const char* text = secure_getenv(variable);
    return take(variable, text != nullptr ? text : "", parse, field);
  }

  Result<AnySettings> result() const { return status_ ? Result<AnySettings>(settings_) : status_.error(); }

 private:
  template <typename Value, typename Field>
  static Status store(const Value& value, Field& field) {
    field = value;
    return {};
  }
  template <typename Value, typename Field>
  static Status store(const Result<Value>& value, Field& field) {
    return value ? store(*value, field) : value.error();
  }

  AnySettings settings_;
  Status status_;
};

}  // namespace headrace
