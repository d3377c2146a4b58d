#include "serve/api/metadata.hpp"
#include "serve/api/operations.hpp"
#include "serve/api/payload.hpp"

namespace headrace::serve::api {

void put_object(Call& call) {
  Fields headers = headers_to_store(call.headers());
  Payload payload(call, {});
  store::NewObject object(call.bucket(), call.target.key, expectation_of(call));
  store::Record record = payload.receive_into(object.draft());
  record.headers = std::move(headers);
  record = object.publish(call.bucket(), std::move(record));

  http::Head head{200, {{"ETag", quoted_etag(record.etag)}}};
  add_checksum(head.headers, record);
  call.respond(std::move(head));
}

}  // namespace headrace::serve::api
