#include "cli/command_line.h"

// CLI11's own code is compiled here, once, instead of in every program.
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

#include "text/text.h"

namespace hopsum {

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
    // CLI11 would read a leading zero as octal.
    while (text.size() > 1 && text[0] == '0' && std::isdigit(static_cast<unsigned char>(text[1])) != 0)
      text.erase(0, 1);
    if (std::string error = CLI::AsSizeValue(false)(text); !error.empty()) return error;
    return std::stoull(text) < least ? "it must be at least " + human_size(least) : "";
  };
  return {convert, ""};
}

std::optional<int> parse_command_line(CLI::App& app, int argc, char** argv) {
  app.set_version_flag("--version", app.get_name() + " " HOPSUM_VERSION);
  app.failure_message([](const CLI::App* failed, const CLI::Error& error) {
    return failed->get_name() + ": " + printable(error.what()) + "\nTry '" + failed->get_name() + " --help'.\n";
  });
  try {
    app.parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }
}

}  // namespace hopsum
