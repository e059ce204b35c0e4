#include "support/command_line.h"

// CLI11's own code is compiled here, once, instead of in every program.
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <CLI/impl/App_inl.hpp>
#include <CLI/impl/Argv_inl.hpp>
#include <CLI/impl/Config_inl.hpp>
#include <CLI/impl/Encoding_inl.hpp>
#include <CLI/impl/ExtraValidators_inl.hpp>
#include <CLI/impl/Formatter_inl.hpp>
#include <CLI/impl/Option_inl.hpp>
#include <CLI/impl/Split_inl.hpp>
#include <CLI/impl/StringTools_inl.hpp>
#include <CLI/impl/TypeTools_inl.hpp>
#include <CLI/impl/Validators_inl.hpp>

#include "support/text.h"
#include "support/url.h"

namespace hopsum {
namespace {

// CLI11 splits a word such as "[a,b]" into a list. This, which no argument can hold, is put after it for a while.
constexpr char kShield = '\0';

void take_values_literally(CLI::App& app) {
  for (CLI::Option* option : app.get_options()) {
    if (option == app.get_config_ptr() || (option->get_expected_min() == 0 && !option->get_positional())) continue;
    // An unset shell variable must not turn `--expect "$sum"` or `--key-file "$key"` into no option at all.
    const bool may_be_empty = option->get_positional() || option->check_lname("custom");
    const auto unshield = [may_be_empty](std::string& value) {
      std::erase(value, kShield);
      return value.empty() && !may_be_empty ? "its value is empty" : "";
    };
    option->transform(CLI::Validator(unshield, ""));
  }
  for (CLI::App* command : app.get_subcommands([](CLI::App* /*any*/) { return true; })) take_values_literally(*command);
}

// Leaves out what only the parser needs to know: "{false}" after a flag, and which options need or exclude which.
class HelpFormatter : public CLI::Formatter {
 public:
  HelpFormatter() {
    enable_default_flag_values(false);
    enable_description_formatting(false);
  }

  std::string make_option_opts(const CLI::Option* option) const override {
    const std::string text = Formatter::make_option_opts(option);
    return text.substr(0, std::min(text.find(" Needs:"), text.find(" Excludes:")));
  }
};

// Or the next file opened would take its number, and with it the messages or the results. Using it still fails.
void plug_closed_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

// Each thread would otherwise reserve all of `ulimit -s`, and gRPC and OpenMP abort when they cannot have one.
void bound_thread_stacks() {
  pthread_attr_t attributes;
  if (pthread_getattr_default_np(&attributes) != 0) return;
  pthread_attr_setstacksize(&attributes, size_t{8} << 20);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

// Last first, as CLI11 wants them. It would take the word after "--option=" for the value.
std::vector<std::string> arguments_of(int argc, char** argv) {
  std::vector<std::string> arguments;
  bool are_options = true;
  for (const std::string_view word : std::span(argv + 1, argc - 1)) {
    are_options = are_options && word != "--";
    const bool has_empty_value = are_options && word.starts_with("--") && word.find('=') == word.size() - 1;
    arguments.emplace_back(word.substr(0, word.size() - (has_empty_value ? 1 : 0)));
    if (word.ends_with(']')) arguments.back() += kShield;
    if (has_empty_value) arguments.emplace_back();
  }
  std::reverse(arguments.begin(), arguments.end());
  return arguments;
}

}  // namespace

void add_names(CLI::App& app, const std::string& label, std::vector<std::string>& names, const std::string& help) {
  // Bound to a vector, "{}" would be taken for an empty list.
  const auto take = [&app, &names, label](const CLI::results_t& /*converted*/) {
    names = app.get_option(label)->results();
    return true;
  };
  app.add_option(label, take, help)->expected(0, -1)->allow_extra_args(false)->take_all()->type_name("");
}

void add_engine_options(CLI::App& app, EngineOptions& options) {
  app.add_option_function<std::string>(
         "--backend",
         [&options](const std::string& name) {
           options.backend = name == "cpu" ? Backend::kCpu : name == "gpu" ? Backend::kGpu : Backend::kAuto;
         },
         "auto (the default) uses the CPU and any GPUs; gpu fails without one")
      ->transform(CLI::IsMember({"auto", "cpu", "gpu"}, CLI::ignore_case).description(""))
      ->type_name("auto|cpu|gpu");
  app.add_option("--num-threads", options.threads, "CPU threads; 0, the default, is every core that may be used")
      ->check(CLI::Range(0, 4096).description(""))
      ->type_name("N");
  app.add_option("--verify-share", options.verify_share,
                 "The share of GPU results that the CPU recomputes, up to 1 (default 1/256)")
      ->check(CLI::Range(0.0, 1.0).description(""))
      ->type_name("SHARE");
}

CLI::Validator size_in_bytes(uint64_t least) {
  const auto convert = [least](std::string& text) -> std::string {
    if (text.empty() || std::isdigit(static_cast<unsigned char>(text[0])) == 0)
      return "'" + text + "' is not a size in bytes";
    std::erase(text, '_');
    // CLI11 would read a leading zero as octal.
    while (text.size() > 1 && text[0] == '0' && std::isdigit(static_cast<unsigned char>(text[1])) != 0)
      text.erase(0, 1);
    std::string refusal = "'" + text + "' is not a size such as 4096, 64K or 1.5G";
    double fraction = 0;
    if (const size_t point = text.find('.'); point != std::string::npos) {
      const size_t end = std::min(text.find_first_not_of("0123456789", point + 1), text.size());
      std::string unit = "1" + text.substr(end);
      if (end == point + 1 || !CLI::AsSizeValue(false)(unit).empty() || unit == "1") return refusal;
      fraction = std::stod("0" + text.substr(point, end - point)) * std::stod(unit);
      text.erase(point, end - point);
    }
    if (!CLI::AsSizeValue(false)(text).empty()) return refusal;
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is never negative, and llround would load libm at every start
    text = std::to_string(std::stoull(text) + static_cast<uint64_t>(fraction + 0.5));
    return std::stoull(text) < least ? "it must be at least " + human_size(least) : "";
  };
  return {convert, ""};
}

std::string all_names_of(const CLI::Option& option) {
  std::vector<std::string> others = CLI::detail::split(option.get_name(false, true, true), ',');
  std::erase(others, option.get_name());
  return option.get_name() + (others.empty() ? "" : " (" + CLI::detail::join(others, ", ") + ")");
}

std::optional<int> parse_command_line(CLI::App& app, int argc, char** argv) {
  plug_closed_standard_streams();
  bound_thread_stacks();
  app.set_version_flag("--version", app.get_name() + " " HOPSUM_VERSION);
  take_values_literally(app);
  app.formatter(std::make_shared<HelpFormatter>());
  for (CLI::App* command : app.get_subcommands([](CLI::App* /*any*/) { return true; }))
    command->formatter(app.get_formatter());
  app.failure_message([](const CLI::App* failed, const CLI::Error& error) {
    // Some of CLI11's messages have the name already.
    const std::string prefix = failed->get_name() + ": ", message = printable(without_secrets_in(error.what()));
    return (message.starts_with(prefix) ? "" : prefix) + message + "\nTry '" + failed->get_name() + " --help'.\n";
  });
  try {
    app.parse(arguments_of(argc, argv));
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }
}

}  // namespace hopsum
