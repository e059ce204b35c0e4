#include "common/session.h"

#include <dlfcn.h>

#include <filesystem>

#include "support/address.h"

namespace hopsum::cli {
namespace {

Remote* connect(const ClientOptions& options, Runtime& runtime) {
  void* entry = load_function("libhopsum-client.so", "hopsum_connect");
  return reinterpret_cast<decltype(&hopsum_connect)>(entry)(options, runtime);
}

// This machine's files, whose maps a daemon makes from their descriptors where it can.
class PassingStorage : public LocalStorage {
 public:
  explicit PassingStorage(Session& session) : LocalStorage(session), session_(session) {}

 private:
  std::unique_ptr<Image> image_of(const std::shared_ptr<File>& file) override {
    std::unique_ptr<Image> passed = session_.remote() != nullptr ? session_.remote()->pass(file) : nullptr;
    return passed ? std::move(passed) : LocalStorage::image_of(file);
  }

  Session& session_;
};

}  // namespace

void* load_function(const std::string& library, const char* name) {
  const std::string path = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../lib" / library;
  void* handle = dlopen(path.c_str(), RTLD_LAZY);
  void* entry = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (entry == nullptr) throw Error(ErrorKind::kUnavailable, "cannot load " + library + ": " + dlerror());
  return entry;
}

Parameters SharedOptions::parameters() const {
  constexpr size_t kMaxCustomizationSize = size_t{256} << 20;
  Parameters parameters{algorithm ? *find_algorithm(*algorithm) : kKt128};
  if ((custom || custom_file) && !parameters.algorithm.is_tree()) {
    throw UsageError(std::string(parameters.algorithm.tag) + " takes no customization");
  }
  if (custom) parameters.customization = copy_of(bytes_of(*custom));
  if (custom_file)
    parameters.customization =
        with_error_prefix(*custom_file, [&] { return read_whole(*File::open(*custom_file), kMaxCustomizationSize); });
  return parameters;
}

Session& Session::open(const SharedOptions& options, Console& console) {
  const auto note = [&console](const std::string& message) { console.note(message); };
  EngineOptions engine = options.client.servers.empty() ? options.engine : EngineOptions{.backend = Backend::kCpu};
  engine.on_gpu_fault = note;
  engine.caller_works = true;
  auto* session = new Session(engine);
  session->local_ = std::make_unique<PassingStorage>(*session);
  if (options.client.servers.empty()) return *session;
  ClientOptions client = options.client;
  client.on_warning = note;
  if (!options.token_file.empty()) client.token = read_token(options.token_file);
  session->remote_ = connect(client, session->runtime());
  if (options.on_server) {
    const std::filesystem::path folder =
        options.server_dir.empty() ? std::filesystem::current_path() : std::filesystem::path(options.server_dir);
    session->on_server_ = session->remote_->storage(*session, folder.lexically_normal());
  }
  return *session;
}

}  // namespace hopsum::cli
