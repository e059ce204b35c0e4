// What the command lines of all the programs share.
#pragma once

#include <CLI/CLI.hpp>
#include <optional>

#include "hopsum/engine.h"
#include "support/exit_status.h"

namespace hopsum {

// --backend, --num-threads and --verify-share.
void add_engine_options(CLI::App& app, EngineOptions& options);

// Any number of names, each exactly as it was typed.
void add_names(CLI::App& app, const std::string& label, std::vector<std::string>& names, const std::string& help);

// Turns a size such as 4096, 64K or 1.5GiB into bytes, of which there must be at least `least`.
CLI::Validator size_in_bytes(uint64_t least);

// For a message, since CLI11 does not keep which name was typed: "--warn (-w, --strict)".
std::string all_names_of(const CLI::Option& option);

// Adds --version and parses. Where the program should end instead of going on, gives its exit status.
std::optional<int> parse_command_line(CLI::App& app, int argc, char** argv);

}  // namespace hopsum
