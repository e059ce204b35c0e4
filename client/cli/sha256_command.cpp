// Checks lists of SHA-256 digests, and from the same read makes the manifest that takes their place.
#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/destination.h"
#include "cli/report.h"
#include "sha256/module.h"

namespace hopsum::cli {
namespace {

constexpr size_t kSha256Size = 32;

// Gives the SHA-256 digest, and then the KT128 one.
class BothDigests : public SerialHash {
 public:
  explicit BothDigests(std::shared_ptr<SerialHash> sha256) : sha256_(std::move(sha256)) {}

  void on_bytes(ByteView bytes) override {
    sha256_->on_bytes(bytes);
    kt128_.absorb(bytes);
  }

  Bytes finish() override {
    Bytes digests = sha256_->finish();
    digests.resize(kSha256Size + kKt128.default_length);
    kt128_.finish();
    kt128_.squeeze(MutableBytes(digests).subspan(kSha256Size));
    return digests;
  }

 private:
  const std::shared_ptr<SerialHash> sha256_;
  Hasher kt128_;
};

void check_line(const ManifestLine& line) {
  if (!line.tag.empty() && !is_sha256(line.tag))
    throw Error(ErrorKind::kInvalidArgument, fmt::format("it is tagged {:.40}, but -a asks for sha256", line.tag));
  if (line.digest.size() != kSha256Size) {
    throw Error(ErrorKind::kInvalidArgument,
                fmt::format("its digest has {} bytes, and one of SHA-256 has 32", line.digest.size()));
  }
}

}  // namespace

void check_sha256_lists(const Options& options, Console& console) {
  const auto new_sha256 =
      reinterpret_cast<decltype(&hopsum_new_sha256)>(load_function("libhopsum-sha256.so", "hopsum_new_sha256"));
  auto function = std::make_shared<const HashFunction>([&]() -> std::shared_ptr<SerialHash> {
    const std::shared_ptr<SerialHash> sha256(new_sha256());
    return options.output ? std::make_shared<BothDigests>(sha256) : sha256;
  });
  Session& session = Session::open(options, console);

  Options plain = options;
  plain.json = false;
  const std::shared_ptr<const HashFunction> kt128 = plain.function();
  Console manifest("hopsum");
  Destination destination(plain, manifest, session, kt128);
  ListRules rules{[&](const ManifestLine& line) {
    check_line(line);
    return function;
  }};
  if (options.output) {
    rules.on_match = [&](const std::string& name, const HashOutput& rest) {
      destination.check_is_not(name);
      print_digest(plain, manifest, *kt128, name, rest);
    };
  }
  check_lists(options, console, session, rules);
  console.flush();
  if (!console.has_failed()) {
    destination.commit();
  } else if (options.output) {
    console.note(*options.output + ": not written, since not all passed");
  }
}

}  // namespace hopsum::cli
