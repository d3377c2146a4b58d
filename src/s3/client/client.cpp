#include "headrace/s3/client.hpp"

#include "s3/client/backend.hpp"
#include "s3/client/comparison.hpp"
#include "s3/client/fenced_put.hpp"
#include "s3/client/listing.hpp"
#include "s3/client/small_object.hpp"

namespace headrace::s3 {
namespace {

Error upload_was_moved() { return {Errc::invalid_argument, "the upload was moved from"}; }

Result<Receipt> counted_write(S3Backend& backend, Result<Receipt> outcome) {
  backend.core().totals.count_write(outcome);
  return outcome;
}

}  // namespace

std::string Object::name() const { return file_ ? file_.name() : "no object"; }
uint64_t Object::size() const { return file_ ? file_.storage()->traits().size_bytes : 0; }
Metadata Object::metadata() const { return file_ ? file_.storage()->traits().metadata : Metadata(); }
std::string Object::etag() const { return file_ ? file_.storage()->traits().version : ""; }

Upload::Upload(std::shared_ptr<S3Backend> backend, std::unique_ptr<Backend::Draft> draft)
    : backend_(std::move(backend)), draft_(std::move(draft)) {}

uint64_t Upload::part_bytes() const { return draft_ ? draft_->file().storage()->traits().request_bytes : 0; }

Result<Receipt> Upload::write(uint64_t offset, ConstBuffer buffer, const Options& options) const {
  if (!draft_) return upload_was_moved();
  return counted_write(*backend_, backend_->engine().write(draft_->file(), offset, buffer, options));
}

Status Upload::publish(const Options& options) {
  return draft_ ? draft_->publish(stop_of(options)) : upload_was_moved();
}

Result<Client> Client::create(Engine engine, const Settings& settings) {
  if (Status valid = settings.validate(); !valid) return valid.error();
  RdmaSource rdma = [engine] {
    const Result<rdma::ClientSettings> wishes = rdma::ClientSettings().with_environment();
    return wishes ? rdma::Client::create(engine, *wishes) : wishes.error();
  };
  return Client(std::make_shared<S3Backend>(std::move(engine), settings, std::move(rdma)));
}

Result<Client> Client::create(Engine engine, const Settings& settings, const rdma::Client& rdma) {
  if (Status valid = settings.validate(); !valid) return valid.error();
  return Client(
      std::make_shared<S3Backend>(std::move(engine), settings, [rdma] { return Result<rdma::Client>(rdma); }));
}

std::shared_ptr<Backend> Client::backend() const { return backend_; }

Result<Object> Client::open(std::string_view url, const Options& options) const {
  Result<File> file = backend_->open_object(url, /*verify_across_calls=*/false, stop_of(options));
  if (!file) return file.error();
  return Object(*std::move(file));
}

Result<Object> Client::open_listed(const Entry& entry, const Options& options) const {
  const Result<Target> target = in_bucket(parse_object_target(entry.url));
  if (!target) return target.error();
  Result<File> file =
      while_trying("read", target->url, fetch_small_object(*backend_, *target, entry, stop_of(options)));
  if (file && !*file) file = backend_->open_object(entry.url, /*verify_across_calls=*/true, stop_of(options));
  if (!file) return file.error();
  return Object(*std::move(file));
}

Result<Receipt> Client::read(const Object& object, uint64_t offset, Buffer buffer, const Options& options) const {
  const ReadRange range{object, offset, buffer};
  return std::move(read({&range, 1}, options).front());
}

std::vector<Result<Receipt>> Client::read(std::span<const ReadRange> ranges, const Options& options) const {
  std::vector<Result<Receipt>> outcomes = backend_->engine().read(ranges, options);
  for (const Result<Receipt>& outcome : outcomes) backend_->core().totals.count_read(outcome);
  return outcomes;
}

Result<Receipt> Client::write(std::string_view url, ConstBuffer buffer, const Options& options) const {
  return write(url, std::span(&buffer, 1), options);
}

Result<Receipt> Client::write(std::string_view url, std::span<const ConstBuffer> buffers, const Options& options,
                              const Metadata& metadata) const {
  RangeList list;
  const RangeList::SourceId object =
      list.add_source(Source::replaced(std::string(url), backend_, {.metadata = metadata}));
  uint64_t size_bytes = 0;
  for (const ConstBuffer& buffer : buffers) {
    if (buffer.size != 0) list.add(object, std::exchange(size_bytes, size_bytes + buffer.size), buffer);
  }
  if (size_bytes == 0) list.add(object, 0, ConstBuffer());
  return counted_write(*backend_, total_of(backend_->engine().write(list, options)));
}

Status Client::write_fenced(std::string_view url, std::string_view bytes, const Options& options) const {
  const Result<Target> target = in_bucket(parse_object_target(url));
  if (!target) return target.error();
  return while_trying("write", target->url, put_fenced(backend_->core().store, *target, bytes, stop_of(options)));
}

Result<Upload> Client::start_upload(std::string_view url, uint64_t size_bytes, const Options& options,
                                    const Metadata& metadata) const {
  auto draft = backend_->start_upload(url, size_bytes, metadata, stop_of(options));
  if (!draft) return draft.error();
  return Upload(backend_, *std::move(draft));
}

Result<std::vector<Entry>> Client::list(std::string_view url, Depth depth, const Options& options) const {
  const Result<Target> target = in_bucket(parse_target(url));
  if (!target) return target.error();
  return while_trying("list", target->url, list_prefix(backend_->core().store, *target, depth, stop_of(options)));
}

Status Client::list_pages(std::string_view url, Depth depth, const PageVisitor& visit, const Options& options) const {
  const Result<Target> target = in_bucket(parse_target(url));
  if (!target) return target.error();
  return while_trying("list", target->url,
                      list_prefix_pages(backend_->core().store, *target, depth, visit, stop_of(options)));
}

Status Client::remove(std::string_view url, const Options& options) const {
  return backend_->remove(std::string(url), stop_of(options));
}

Result<Match> Client::compare(std::string_view url, const File& file, const Options& options) const {
  const Result<Target> target = in_bucket(parse_object_target(url));
  return target ? compare_object(*backend_, *target, file, options) : target.error();
}

Result<Match> Client::compare(std::string_view url, std::string_view other_url, const Options& options) const {
  const Result<Target> target = in_bucket(parse_object_target(url));
  const Result<Target> other = target ? in_bucket(parse_object_target(other_url)) : target;
  return other ? compare_objects(*backend_, *target, *other, options) : other.error();
}

const Settings& Client::settings() const { return backend_->settings(); }

Stats Client::stats() const {
  Core& core = backend_->core();
  Stats stats = core.totals.snapshot();
  stats.requests = core.store.requests();
  return stats;
}

}  // namespace headrace::s3
