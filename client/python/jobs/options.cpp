#include "options.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "common/modules.h"
#include "hopsum/cuda.h"
#include "input/file_system.h"
#include "keywords.h"
#include "support/address.h"

namespace hopsum::python {
namespace {

// Starts relative paths at the folder that was the working folder when it was made.
class PinnedFolder : public FileSystem {
  Descriptor open_once(const std::string& path, int flags) const override {
    return open_in_steps(folder_.get(), path, flags,
                         [](int at, const char* name, int how) { return openat(at, name, how); });
  }

  const Descriptor folder_ = of_this_process().try_open(".", O_PATH);  // if that fails, so does each relative path
};

bool is_text(nb::handle value) { return nb::isinstance<nb::str>(value) || nb::isinstance<nb::bytes>(value); }

std::string encoded(nb::handle value) {
  const nb::object plain = is_text(value) ? nb::borrow(value) : checked(PyOS_FSPath(value.ptr()));
  const nb::object raw =
      nb::isinstance<nb::str>(plain) ? checked(PyUnicode_EncodeFSDefault(plain.ptr())) : nb::borrow(plain);
  const auto bytes = nb::borrow<nb::bytes>(raw);
  std::string text(bytes.c_str(), bytes.size());
  if (text.find('\0') != std::string::npos) refuse("a path cannot hold a zero byte");
  return text;
}

std::string field_of(nb::handle name) {
  if (!nb::isinstance<nb::str>(name)) throw nb::type_error("the name of a column is a str");
  return string_of(nb::bytes(checked(PyUnicode_AsUTF8String(name.ptr()))));
}

std::vector<std::string> one_or_several(nb::handle values, std::string (*convert)(nb::handle)) {
  if (is_text(values) || nb::hasattr(values, "__fspath__")) return {convert(values)};
  std::vector<std::string> converted;
  for (const nb::handle value : values) converted.push_back(convert(value));
  return converted;
}

// gRPC's threads do not survive a fork, and a child that used it would wait for them for ever.
void check_not_forked_with_grpc() {
  static const pid_t first_user = getpid();
  if (getpid() != first_user) {
    throw Error(ErrorKind::kUnavailable,
                "a forked child cannot use server= once its parent has; start the child with 'spawn'");
  }
}

}  // namespace

std::string path_of(nb::handle path) {
  std::string name = encoded(path);
  return name == "-" ? "./-" : name;
}

std::vector<std::string> paths_of(nb::handle paths) { return one_or_several(paths, path_of); }

Options::Options(nb::dict keywords) : keywords_(std::move(keywords)) {
  if (flag("pins_folder")) files_ = std::make_shared<PinnedFolder>();
}

nb::object Options::get(const char* name) const {
  return keywords_.contains(name) ? nb::object(keywords_[name]) : nb::none();
}

std::optional<std::string> Options::text(const char* name) const {
  return has(name) ? std::optional(encoded(get(name))) : std::nullopt;
}

std::optional<std::string> Options::path(const char* name) const {
  return has(name) ? std::optional(path_of(get(name))) : std::nullopt;
}

std::optional<std::string> Options::field(const char* name) const {
  return has(name) ? std::optional(field_of(get(name))) : std::nullopt;
}

std::optional<double> Options::number(const char* name) const {
  if (!has(name)) return std::nullopt;
  if (is_text(get(name))) throw nb::type_error((std::string(name) + " is a number").c_str());
  return static_cast<double>(nb::float_(get(name)));
}

std::vector<std::string> Options::texts(const char* name) const {
  return has(name) ? one_or_several(get(name), encoded) : std::vector<std::string>();
}

std::vector<std::string> Options::paths(const char* name) const {
  return has(name) ? paths_of(get(name)) : std::vector<std::string>();
}

std::vector<std::string> Options::fields(const char* name) const {
  return has(name) ? one_or_several(get(name), field_of) : std::vector<std::string>();
}

FunctionChoice Options::function() const {
  nb::dict given;
  for (const char* name : {"algorithm", "length", "customization", "domain", "key"}) {
    if (has(name)) given[name] = get(name);
  }
  std::optional<nb::bytes> key;
  const Parameters parameters = parameters_from(given, &key);
  FunctionChoice choice{.domain = parameters.domain, .key = key ? make_key(view_of(*key)) : nullptr};
  if (has("algorithm")) choice.algorithm = parameters.algorithm;
  if (has("length")) choice.length = parameters.length;
  if (!parameters.customization.empty()) choice.customization = parameters.customization;
  return choice;
}

Selection Options::selection() const {
  Selection selection{{texts("include"), texts("exclude")}};
  if (!has("follow_links")) return selection;
  if (!nb::isinstance<nb::bool_>(get("follow_links"))) throw nb::type_error("follow_links is True, False or None");
  selection.links = flag("follow_links") ? Links::kAll : Links::kNone;
  return selection;
}

Output Options::output(const std::string& path) const {
  std::string token_file;
  const ClientOptions files = client(token_file);
  return {path, flag("overwrite"), flag("resume"), {token_file, files.tls_ca, files.tls_cert, files.tls_key}};
}

std::string Options::library(const char* name, const char* feature) const {
  std::string path = text("libraries").value() + '/' + name;
  if (std::filesystem::exists(path)) return path;
  throw Error(ErrorKind::kUnavailable, std::string(feature) + " needs " + name +
                                           ", which this install of hopsum lacks; install hopsum from a wheel");
}

std::vector<std::string> Options::servers() const {
  if (!has("server")) return function().algorithm == kKoala ? std::vector<std::string>() : servers_in_environment();
  if (get("server").is(nb::bool_(false))) return {};
  std::vector<std::string> given = texts("server");
  if (given.empty()) refuse("give at least one address as server=, or False to hash in this process");
  for (const std::string& address : given) Address::parse(address);
  return given;
}

std::optional<std::chrono::milliseconds> Options::patience() const {
  const std::optional<double> seconds = number("patience");
  if (!seconds) return std::nullopt;
  if (!(*seconds >= 0)) refuse("patience is a number of seconds, from 0");
  return std::chrono::milliseconds(static_cast<int64_t>(1000 * std::min(*seconds, 1e6)));
}

ClientOptions Options::client(std::string& token_file) const {
  ClientOptions client{.token = text("token").value_or(""),
                       .tls_ca = path("tls_ca").value_or(""),
                       .tls_cert = path("tls_cert").value_or(""),
                       .tls_key = path("tls_key").value_or("")};
  token_file = path("token_file").value_or("");
  take_credentials_from_environment(client, token_file);
  if (has("token")) check_token(client.token);
  if (has("token") && has("token_file")) refuse("give token or token_file, not both");
  if (has("streams")) {
    const Py_ssize_t streams = integer_of(get("streams"));
    if (streams < 1 || streams > 64) refuse("streams must be from 1 to 64");
    client.streams = streams;
  }
  client.patience = patience().value_or(client.patience);
  return client;
}

SessionOptions Options::session(const std::function<void(const std::string&)>& on_warning) const {
  SessionOptions session{{.backend = backend_named(text("backend").value()),
                          .threads = has("threads") ? nb::cast<unsigned>(get("threads")) : 0,
                          .find_devices = cuda::find_devices,
                          .on_gpu_fault = on_warning}};
  session.files = files_;
  session.urls = {texts("allow_url"), !flag("no_sign_request"), patience().value_or(session.urls.patience),
                  text("libraries").value() + '/' + session.urls.library};
  // The session refuses a rate that is too low.
  if (const std::optional<double> rate = number("rate"))
    session.rate = *rate > 0 ? static_cast<uint64_t>(std::min(*rate, 1e18)) : 0;
  if (has("server_dir") && !flag("on_server")) refuse("server_dir needs on_server=True");
  std::vector<std::string> addresses = servers();
  if (addresses.empty()) {
    for (const char* name : {"on_server", "streams", "token", "token_file", "tls_ca", "tls_cert", "tls_key"}) {
      if (flag(name)) refuse(std::string(name) + " needs server=");
    }
    return session;
  }
  std::string token_file;
  ClientOptions asked = client(token_file);
  asked.servers = std::move(addresses);
  asked.on_warning = on_warning;
  if (asked.tls_cert.empty() != asked.tls_key.empty()) refuse("tls_cert and tls_key go together");
  if (has("token")) token_file.clear();
  if (flag("on_server"))
    session.server_folder = has("server_dir") ? text("server_dir") : std::filesystem::current_path().string();
  // Reading the token and loading gRPC both take time, so they are left to the job's thread.
  session.daemons = [asked, token_file,
                     path = library("libhopsum-client.so", "server=")](Engine& engine) mutable -> Daemons& {
    if (!token_file.empty()) asked.token = read_token(token_file);
    return load_daemons_at(asked, path)(engine);
  };
  check_not_forked_with_grpc();
  return session;
}

}  // namespace hopsum::python
