#include "common/shared_options.h"

#include <filesystem>

#include "common/modules.h"
#include "common/progress.h"
#include "input/file.h"
#include "support/address.h"
#include "support/ascii.h"
#include "support/command_line.h"

namespace hopsum::cli {
namespace {

constexpr const char* kLocalOptions[] = {"--backend", "--num-threads", "--verify-share"};

std::string check_address(const std::string& text) {
  try {
    Address::parse(text);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

void SharedOptions::add_function_options(CLI::App& app) {
  std::string names;
  for (const Algorithm& each : kAlgorithms) names += (names.empty() ? "" : ", ") + std::string(each.name);
  const auto choose = [this, names](const std::string& list) {
    for (const std::string_view name : split_words(list, ", ")) {
      const Algorithm* algorithm = find_algorithm(name);
      if (algorithm == nullptr) throw CLI::ValidationError("--algorithm", std::string(name) + " is none of " + names);
      algorithms.push_back(*algorithm);
    }
    if (algorithms.empty()) throw CLI::ValidationError("--algorithm", "it names no function");
  };
  app.add_option_function<std::string>("-a,--algorithm", choose,
                                       "One of " + names + "; kt128 is the default, and koala is experimental")
      ->type_name("NAME")
      ->group("Function");
  auto* text = app.add_option_function<std::string>(
                      "--custom", [this](const std::string& value) { custom = value; }, "The customization string")
                   ->type_name("TEXT")
                   ->group("Function");
  app.add_option("--custom-file", custom_file, "The same, as a file's exact bytes")
      ->type_name("FILE")
      ->excludes(text)
      ->group("Function");
}

void SharedOptions::add_filter_options(CLI::App& app) {
  app.add_option("--include", selection.filter.includes, "In folders, take only files that match; may be repeated")
      ->type_name("PATTERN")
      ->allow_extra_args(false)
      ->group("Folders");
  app.add_option("--exclude", selection.filter.excludes, "In folders, leave out what matches; may be repeated")
      ->type_name("PATTERN")
      ->allow_extra_args(false)
      ->group("Folders");
  auto* follow =
      app.add_flag_callback(
             "-L,--dereference", [this] { selection.links = Links::kAll; }, "In folders, follow every symbolic link")
          ->group("Folders");
  app.add_flag_callback(
         "-P,--no-dereference", [this] { selection.links = Links::kNone; }, "In folders, follow none")
      ->excludes(follow)
      ->group("Folders");
}

void SharedOptions::add_route_options(CLI::App& app) {
  const char* group = "Where the hashing is done";
  add_engine_options(app, engine);
  auto* server =
      app.add_option("--server", client.servers, "Use the daemon at local, unix:PATH or HOST:PORT; may be repeated")
          ->type_name("ADDRESS")
          ->allow_extra_args(false)
          ->check(check_address)
          ->group(group);
  // Those are the daemon's to choose.
  for (const char* name : kLocalOptions) app.get_option(name)->excludes(server)->group(group);

  const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
    return app.add_option(name, value, help)->type_name(type)->group(group);
  };
  add("--streams", client.streams, "N", "Send the bytes, and stripe a large input over this many connections")
      ->check(CLI::Range(1, 64).description(""));
  add("--token-file", token_file, "FILE", "Present the token in this file");
  add("--tls-ca", client.tls_ca, "FILE", "Use TLS, and trust this authority");
  add("--tls-cert", client.tls_cert, "FILE", "Use TLS, and present this certificate");
  add("--tls-key", client.tls_key, "FILE", "Its private key");
  auto* reads = app.add_flag("--on-server", on_server, "Have the daemon read the files itself")->group(group);
  add("--server-dir", server_dir, "DIR", "With --on-server: where relative names start, instead of the working folder")
      ->check([](const std::string& folder) { return folder.starts_with('/') ? "" : "it must be absolute"; })
      ->needs(reads);
  add_storage_options(app);
  app.get_option("--no-sign-request")->excludes(reads);
}

void SharedOptions::add_storage_options(CLI::App& app) {
  app.add_option("--rate", rate, "Read at most this much in a second, such as 200M")
      ->type_name("BYTES")
      ->transform(size_in_bytes(1))
      ->group("How files are read");

  const char* group = "Buckets and the web";
  app.add_option("--allow-url", urls.allowed,
                 "Fetch the URLs under this one that lists or images name; may be repeated")
      ->type_name("PREFIX")
      ->allow_extra_args(false)
      ->group(group);
  app.add_flag_callback(
         "--no-sign-request", [this] { urls.signs_requests = false; }, "Read buckets without credentials")
      ->group(group);
  const auto set_patience = [this](double seconds) {
    urls.patience = client.patience = std::chrono::milliseconds(static_cast<int64_t>(1000 * seconds));
  };
  app.add_option_function<double>("--patience", set_patience,
                                  "How long to wait for a busy or lost daemon or store (default 20)")
      ->check(CLI::Range(0.0, 1e6).description(""))
      ->type_name("SECONDS")
      ->group(group);
}

void SharedOptions::settle_route(const CLI::App& app, bool stays_here) {
  const auto given = [&](const char* name) { return app.count(name) > 0; };
  try {
    if (client.servers.empty() && !stays_here && std::ranges::none_of(kLocalOptions, given))
      client.servers = servers_in_environment();
  } catch (const Error& error) {
    throw CLI::ValidationError(error.what());
  }
  if (client.servers.empty()) {
    for (const char* name : {"--streams", "--token-file", "--tls-ca", "--tls-cert", "--tls-key", "--on-server"}) {
      if (given(name)) throw CLI::RequiresError(name, "--server");
    }
    return;
  }
  take_credentials_from_environment(client, token_file);
  if (client.tls_cert.empty() != client.tls_key.empty())
    throw CLI::ValidationError("--tls-cert and --tls-key go together");
}

FunctionChoice SharedOptions::function() const {
  constexpr size_t kMaxCustomizationSize = size_t{256} << 20;
  FunctionChoice choice;
  if (!algorithms.empty()) choice.algorithm = several_of(algorithms);
  if (custom) choice.customization = copy_of(bytes_of(*custom));
  if (custom_file) {
    choice.customization =
        with_error_prefix(*custom_file, [&] { return read_whole(*File::open(*custom_file), kMaxCustomizationSize); });
  }
  return choice;
}

std::vector<std::string> SharedOptions::files_to_read() const {
  return {custom_file.value_or(""), token_file, client.tls_ca, client.tls_cert, client.tls_key};
}

Session& SharedOptions::open_session(Console& console) const {
  const auto note = [&console](const std::string& message) { console.note(message); };
  SessionOptions options{engine};
  options.engine.on_gpu_fault = note;
  options.urls = urls;
  options.urls.library = path_of_module(urls.library);
  options.rate = rate;
  if (!client.servers.empty()) {
    ClientOptions asked = client;
    asked.on_warning = note;
    if (!token_file.empty()) asked.token = read_token(token_file);
    options.daemons = load_daemons_at(asked, path_of_module("libhopsum-client.so"));
  }
  if (on_server) options.server_folder = server_dir.empty() ? std::filesystem::current_path().string() : server_dir;
  static Session& session = *new Session(options);
  console.progress_display = std::make_shared<ProgressDisplay>(console, session, progress);
  return session;
}

}  // namespace hopsum::cli
