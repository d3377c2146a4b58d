// A module of its own, so that a program that reads only files loads neither HTTP nor TLS.

#include "headrace/s3.hpp"

#include "python/native/task.hpp"

namespace headrace::python {
namespace {

using OptionalText = std::optional<std::string>;
/// Access key, secret key and session token.
using Keys = std::optional<std::tuple<std::string, std::string, std::string>>;

/// The GIL stays held, so that no Python thread changes the environment while it is read.
s3::Client create_client(const OptionalText& endpoint, const OptionalText& region, const OptionalText& profile,
                         const Keys& keys) {
  s3::Settings settings = check(s3::Settings::from_environment(profile.value_or("")));
  settings.endpoint = endpoint.value_or(settings.endpoint);
  settings.region = region.value_or(settings.region);
  if (keys) {
    const auto& [access_key, secret_key, session_token] = *keys;
    settings.credentials = [fixed = s3::Credentials{access_key, secret_key, session_token}](
                               Deadline, const std::stop_token&) -> Result<s3::Credentials> { return fixed; };
  }
  return check(s3::Client::create(shared_engine(), settings));
}

nb::list list_objects(const s3::Client& client, const nb::bytes& prefix, bool recursive, CallOptions& call) {
  const std::string url = text_of(prefix);
  const auto list = [&] { return client.list(url, recursive ? s3::Depth::all : s3::Depth::one_level, call.options); };
  nb::list rows;
  for (const s3::Entry& entry : check(run_blocking(call, true, list), printable(url))) {
    rows.append(nb::make_tuple(bytes_of(entry.url), entry.is_folder, entry.size, bytes_of(entry.etag),
                               entry.modified.time_since_epoch().count()));
  }
  return rows;
}

void write_fenced(const s3::Client& client, const nb::bytes& object, const nb::bytes& data, CallOptions& call) {
  const std::string url = text_of(object);
  const std::string_view bytes(data.c_str(), data.size());
  check(run_blocking(call, true, [&] { return client.write_fenced(url, bytes, call.options); }), printable(url));
}

void remove_object(const s3::Client& client, const nb::bytes& object, CallOptions& call) {
  const std::string url = text_of(object);
  const auto remove = [&, engine = shared_engine()] {
    const Status waited = engine.wait_for_writes(Source::named(url, client.backend()), call.options);
    return waited ? client.remove(url, call.options) : waited;
  };
  check(run_blocking(call, true, remove), printable(url));
}

void bind_client(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<s3::Client>(module, "Client")
      .def_static("shared", [] { return check(s3::Client::shared()); })
      .def_static("create", &create_client, "endpoint"_a.none(), "region"_a.none(), "profile"_a.none(), "keys"_a.none())
      .def_prop_ro("endpoint", [](const s3::Client& client) { return client.settings().endpoint; })
      .def_prop_ro("region", [](const s3::Client& client) { return client.settings().region; })
      .def("store", [](const s3::Client& client) { return Store{client.backend()}; })
      .def("list", &list_objects)
      .def("write_fenced", &write_fenced)
      .def("remove", &remove_object);
}

}  // namespace
}  // namespace headrace::python

NB_MODULE(_s3, module) { headrace::python::bind_client(module); }
