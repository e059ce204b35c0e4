#include "settings.h"

#include "support/command_line.h"
#include "support/text.h"

namespace hopsum::server {
namespace {

class ConfigFormat : public CLI::ConfigTOML {
  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
    const std::string text(std::istreambuf_iterator<char>(input), {});
    try {
      std::istringstream clean{std::string(without_byte_order_mark(text))};
      return CLI::ConfigTOML::from_config(clean);
    } catch (const hopsum::Error& error) {
      throw CLI::ConfigError(std::string("--config: ") + error.what());
    }
  }
};

}  // namespace

std::optional<int> read_settings(int argc, char** argv, Settings& settings) {
  CLI::App app("Serves KangarooTwelve hashing over gRPC, on all cores and GPUs.", "hopsumd");
  double gpu_timeout_seconds = 30;
  app.add_option("--listen", settings.listen, "local (the default), unix:PATH or HOST:PORT; may be repeated")
      ->type_name("ADDRESS");
  app.add_option("--socket-group", settings.socket_group, "Open the Unix socket to this group")->type_name("GROUP");
  app.add_option("--root", settings.roots, "A folder or block device that clients may have hashed; may be repeated")
      ->type_name("DIR");
  add_engine_options(app, settings.engine);
  app.add_option("--memory", settings.limits.memory, "The bound on all buffers (default 8G)")
      ->transform(size_in_bytes(Limits::kMinMemory))
      ->type_name("SIZE");
  app.add_option("--gpu-timeout", gpu_timeout_seconds,
                 "Take a GPU out of service if a batch takes this long (default 30)")
      ->check(CLI::Range(0.01, 86400.0).description(""))
      ->type_name("SECONDS");
  app.add_option("--token-file", settings.token_file, "Clients must present the token in this file")->type_name("FILE");
  auto* cert = app.add_option("--tls-cert", settings.tls_cert, "Serve TCP over TLS with this certificate chain")
                   ->type_name("FILE");
  cert->needs(app.add_option("--tls-key", settings.tls_key, "Its private key")->type_name("FILE")->needs(cert));
  app.add_option("--tls-client-ca", settings.tls_client_ca,
                 "TCP clients must present a certificate from this authority")
      ->type_name("FILE")
      ->needs(cert);
  app.add_flag("--insecure", settings.insecure, "Serve TCP even with no token or client certificate, or with no TLS");
  app.add_option("--metrics", settings.metrics, "Serve Prometheus metrics at http://ADDRESS/metrics")
      ->type_name("ADDRESS");
  app.add_option("--grace", settings.grace_seconds, "On SIGTERM, let calls finish for this long (default 30)")
      ->check(CLI::Range(0.0, 86400.0).description(""))
      ->type_name("SECONDS");
  app.add_option("--log-level", settings.log_level, "debug logs every call (default info)")
      ->transform(CLI::IsMember({"debug", "info", "warning", "error"}, CLI::ignore_case));
  app.set_config("--config", "", "A TOML file with these options as its keys")->type_name("FILE");
  app.config_formatter(std::make_shared<ConfigFormat>());
  app.allow_config_extras(CLI::config_extras_mode::error);

  for (CLI::Option* option : app.get_options()) {
    if (option == app.get_help_ptr()) continue;
    std::string variable = "HOPSUMD_" + option->get_single_name();
    std::ranges::transform(variable, variable.begin(),
                           [](char letter) { return letter == '-' ? '_' : std::toupper(letter); });
    option->envname(variable);
  }
  // CLI11 passes over a variable whose value is invalid. Putting it in by hand raises the error.
  app.callback([&app] {
    for (CLI::Option* option : app.get_options()) {
      const char* value = std::getenv(option->get_envname().c_str());
      if (value != nullptr && option->empty()) option->add_result(std::string(value))->run_callback();
    }
  });
  const std::optional<int> status = parse_command_line(app, argc, argv);
  settings.engine.gpu_timeout = std::chrono::milliseconds(static_cast<int64_t>(1000 * gpu_timeout_seconds));
  settings.engine.staging_limit = settings.limits.pinned_memory();
  return status;
}

}  // namespace hopsum::server
