#include "remote/server_file.h"

#include "input/descriptor.h"
#include "remote/hash_stream.h"
#include "remote/stripes.h"

namespace hopsum::remote {
namespace {

class ServerFile : public Source {
 public:
  ServerFile(const std::string& path, const v1::FileVersion& version)
      : location_{.path = path, .version = version.SerializeAsString()} {}

  Location location() const override { return location_; }
  uint64_t slice_size() const override { return 16 * kSliceSize; }

 private:
  const Location location_;
};

// Chaining values wait in a temporary file, so that the final node can start over on another daemon.
class Spool : public Consumer {
 public:
  Spool() {
    if (!file_) throw system_error(errno, "cannot make a temporary file");
  }

  void on_bytes(ByteView /*bytes*/) override { throw std::logic_error("only whole leaves are spooled"); }
  void on_zero_leaves(uint64_t /*count*/) override { throw std::logic_error("only the daemons see holes"); }
  void on_chaining_values(ByteView cvs) override {
    if (std::fwrite(cvs.data(), 1, cvs.size(), file_.get()) != cvs.size())
      throw system_error(errno, "the temporary file");
  }

  void replay(HashStream& stream, size_t cv_size) {
    check_system(std::fseek(file_.get(), 0, SEEK_SET), "the temporary file");
    Bytes cvs(kSliceSize);
    while (const size_t count = std::fread(cvs.data(), cv_size, cvs.size() / cv_size, file_.get())) {
      v1::HashRequest part;
      part.set_chaining_values(chars_of(ByteView(cvs).first(count * cv_size)));
      stream.send(part, count * kChunkSize);
    }
  }

 private:
  struct Close {
    void operator()(FILE* file) const { std::fclose(file); }
  };
  std::unique_ptr<FILE, Close> file_{std::tmpfile()};
};

v1::FileVersion version_on(const Connection& daemon, const std::string& path) {
  RawCall call(daemon, "HashLeaves");
  v1::HashLeavesRequest request;
  request.mutable_header();
  call.write(request);
  request.mutable_file_range()->set_path(path);
  call.write(request);
  v1::HashLeavesResponse response;
  call.finish_with(response);
  return response.version();
}

}  // namespace

Opened open_server_file(Fleet& fleet, const std::string& path) {
  const v1::FileVersion version = Retry(fleet).run([&](const Connection& daemon) { return version_on(daemon, path); });
  return {std::make_shared<ServerFile>(path, version), wire::version_of(version)};
}

HashOutput hash_on_many_daemons(Fleet& fleet, Engine& striped, const Opened& file, const Parameters& parameters) {
  const uint64_t size = file.version.size(), first_size = std::min<uint64_t>(size, kChunkSize);
  const uint64_t leaves_size = (size - first_size) / kChunkSize * kChunkSize;

  const auto spool = std::make_shared<Spool>();
  const Usage usage =
      striped
          .start(Range{file.source, first_size, leaves_size}, parameters, {Product::kChainingValues, spool, kChunkSize})
          .wait()
          .usage;

  HashOutput digest = Retry(fleet).run([&](const Connection& daemon) {
    HashStream stream(daemon, parameters, 0, striped.buffers());
    const auto send_range = [&](uint64_t offset, uint64_t count) {
      v1::HashRequest part;
      *part.mutable_file_range() = file_range_of({file.source, offset, count});
      stream.send(part, count);
    };
    send_range(0, first_size);
    spool->replay(stream, parameters.algorithm.cv_size);
    send_range(first_size + leaves_size, size - first_size - leaves_size);
    return stream.finish(parameters, {});
  });
  digest.usage.erase("supplied");
  add_usage(digest.usage, usage);
  return digest;
}

}  // namespace hopsum::remote
