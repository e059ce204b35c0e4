#include "common/session.h"
#include "support/address.h"
#include "support/command_line.h"

namespace hopsum::cli {

void SharedOptions::add_function_options(CLI::App& app) {
  std::string names;
  for (const Algorithm& each : kAlgorithms) names += (names.empty() ? "" : ", ") + std::string(each.name);
  app.add_option("-a,--algorithm", algorithm, "One of " + names + "; kt128 is the default, and koala is experimental")
      ->check([names](const std::string& name) {
        return find_algorithm(name) != nullptr ? "" : name + " is none of " + names;
      })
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
  app.add_option("--include", filter.includes, "In folders, take only files that match; may be repeated")
      ->type_name("PATTERN")
      ->allow_extra_args(false)
      ->group("Folders");
  app.add_option("--exclude", filter.excludes, "In folders, leave out what matches; may be repeated")
      ->type_name("PATTERN")
      ->allow_extra_args(false)
      ->group("Folders");
  auto* follow = app.add_flag_callback(
                        "-L,--dereference", [this] { links = Links::kAll; }, "In folders, follow every symbolic link")
                     ->group("Folders");
  app.add_flag_callback(
         "-P,--no-dereference", [this] { links = Links::kNone; }, "In folders, follow none")
      ->excludes(follow)
      ->group("Folders");
}

void SharedOptions::add_route_options(CLI::App& app) {
  const char* group = "Where the hashing is done";
  add_engine_options(app, engine);
  const auto check_address = [](const std::string& text) -> std::string {
    try {
      Address::parse(text);
      return "";
    } catch (const Error& error) {
      return error.what();
    }
  };
  auto* server =
      app.add_option("--server", client.servers, "Use the daemon at local, unix:PATH or HOST:PORT; may be repeated")
          ->type_name("ADDRESS")
          ->allow_extra_args(false)
          ->check(check_address)
          ->group(group);
  // Those are the daemon's to choose.
  for (const char* name : {"--backend", "--num-threads", "--verify-share"})
    app.get_option(name)->excludes(server)->group(group);

  const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
    return app.add_option(name, value, help)->type_name(type)->needs(server)->group(group);
  };
  add("--streams", client.streams, "N", "Connections to stripe a large input over")
      ->check(CLI::Range(1, 64).description(""));
  add("--token-file", token_file, "FILE", "Present the token in this file");
  add("--tls-ca", client.tls_ca, "FILE", "Use TLS, and trust this authority");
  auto* cert = add("--tls-cert", client.tls_cert, "FILE", "Use TLS, and present this certificate");
  cert->needs(add("--tls-key", client.tls_key, "FILE", "Its private key")->needs(cert));
}

}  // namespace hopsum::cli
