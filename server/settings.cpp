#include "settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <absl/time/time.h>

#include "support/command_line.h"
#include "support/text.h"

namespace hopsum::server {
namespace {

CLI::Validator time_in_seconds(double least) {
  const auto convert = [least](std::string& text) -> std::string {
    double seconds = 0;
    absl::Duration time;
    if (absl::ParseDuration(text, &time)) {
      seconds = absl::ToDoubleSeconds(time);
    } else if (!absl::SimpleAtod(text, &seconds)) {
      return "'" + text + "' is not a time such as 30, 30s, 500ms or 2m";
    }
    text = std::to_string(seconds);
    return seconds >= least && seconds <= 86400 ? "" : absl::StrCat("it must be from ", least, "s to 24h");
  };
  return {convert, ""};
}

void add_options(CLI::App& app, Settings& settings) {
  app.add_option("--listen", settings.listen, "local (the default), unix:PATH or HOST:PORT; may be repeated")
      ->type_name("ADDRESS");
  app.add_option("--socket-group", settings.socket_group, "Open the Unix socket to this group")->type_name("GROUP");
  app.add_option("--root", settings.roots,
                 "A folder, block device or s3://BUCKET/PREFIX that clients may have hashed; may be repeated")
      ->type_name("DIR");
  add_engine_options(app, settings.engine);
  app.add_option("--memory", settings.limits.memory, "The bound on all buffers (default 8G)")
      ->transform(size_in_bytes(Limits::kMinMemory))
      ->type_name("SIZE");
  app.add_option("--gpu-timeout", settings.gpu_timeout_seconds,
                 "Take a GPU out of service if a batch takes this long (default 30s)")
      ->transform(time_in_seconds(0.01))
      ->type_name("TIME");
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
  app.add_option("--grace", settings.grace_seconds, "On SIGTERM, let calls finish for this long (default 30s)")
      ->transform(time_in_seconds(0))
      ->type_name("TIME");
  app.add_option("--log-level", settings.log_level, "debug logs every call (default info)")
      ->transform(CLI::IsMember({"debug", "info", "warning", "error"}, CLI::ignore_case));
}

// CLI11 would read a comment inside an array as a value.
std::string without_comments(std::string_view text) {
  std::string kept;
  char quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (quote == 0 && text[at] == '#') at = text.find('\n', at);
    if (at == std::string_view::npos) break;
    const char letter = text[at];
    kept += letter;
    if (quote == '"' && letter == '\\' && at + 1 < text.size()) {
      kept += text[++at];
    } else if (letter == quote || letter == '\n') {
      quote = 0;
    } else if (quote == 0 && (letter == '"' || letter == '\'')) {
      quote = letter;
    }
  }
  return kept;
}

// Tries each setting by itself, so that an error can name the file and the key.
class ConfigFormat : public CLI::ConfigTOML {
 public:
  explicit ConfigFormat(const CLI::App& app) : app_(app) {}

  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
    try {
      const std::string text(std::istreambuf_iterator<char>(input), {});
      std::istringstream clean(
          without_comments(absl::StrReplaceAll(without_byte_order_mark(text), {{"\r\n", "\n"}, {"\r", "\n"}})));
      std::vector<CLI::ConfigItem> items = CLI::ConfigTOML::from_config(clean);
      for (CLI::ConfigItem& item : items) check(item);
      const auto has = [&](const std::string& key) {
        return std::ranges::count(items, key, &CLI::ConfigItem::name) > 0;
      };
      if (has("tls-cert") != has("tls-key") && app_.count("--tls-cert") + app_.count("--tls-key") == 0 &&
          std::getenv("HOPSUMD_TLS_CERT") == nullptr && std::getenv("HOPSUMD_TLS_KEY") == nullptr)
        throw std::runtime_error("tls_cert and tls_key go together");
      return items;
    } catch (const std::runtime_error& error) {
      throw CLI::ConfigError(app_.get_config_ptr()->as<std::string>() + ": " + error.what());
    }
  }

 private:
  static void check(CLI::ConfigItem& item) {
    const std::string key = item.name == "++" ? "[" + absl::StrJoin(item.parents, ".") + "]" : item.fullname();
    const auto refusal = [&](const std::string& why) { return std::runtime_error(key + ": " + why); };
    if (!item.parents.empty())
      throw refusal("there are no sections; put each key at the top level, as in: memory = \"2G\"");
    item.name = absl::StrReplaceAll(absl::AsciiStrToLower(item.name), {{"_", "-"}});

    CLI::App trial;
    Settings unused;
    trial.set_help_flag();
    add_options(trial, unused);
    CLI::Option* option = trial.get_option_no_throw("--" + item.name);
    if (option == nullptr) {
      const auto name_of = [](std::string* out, const CLI::Option* each) { out->append(each->get_single_name()); };
      throw refusal("there is no such key; a line is KEY = VALUE, and the keys are " +
                    absl::StrJoin(trial.get_options(), ", ", name_of));
    }
    const bool is_flag = option->get_expected_min() == 0;
    const std::string wanted = "it takes " + (is_flag ? "true or false" : option->get_type_name());
    if (item.inputs.empty() || std::ranges::count(item.inputs, "") > 0) throw refusal("its value is empty; " + wanted);
    if (item.inputs.size() > 1 && option->get_items_expected_max() <= 1)
      throw refusal("it has several values; " + wanted + ", once");
    if (item.name == "root") option->check(CLI::ExistingPath);
    try {
      option->add_result(item.inputs)->run_callback();
    } catch (const CLI::Error& error) {
      throw refusal(absl::StrCat(absl::StripPrefix(error.what(), "--" + item.name + ": "), "; ", wanted));
    }
  }

  const CLI::App& app_;
};

}  // namespace

std::optional<int> read_settings(int argc, char** argv, Settings& settings) {
  CLI::App app("Serves KangarooTwelve hashing over gRPC, on all cores and GPUs.", "hopsumd");
  add_options(app, settings);
  app.set_config("--config", "", "A TOML file with these options as its keys")->type_name("FILE");
  app.config_formatter(std::make_shared<ConfigFormat>(app));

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
  settings.engine.gpu_timeout = std::chrono::milliseconds(static_cast<int64_t>(1000 * settings.gpu_timeout_seconds));
  settings.engine.staging_limit = settings.limits.pinned_memory();
  return status;
}

}  // namespace hopsum::server
