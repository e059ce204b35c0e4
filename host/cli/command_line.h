// What the command lines of all the programs share.
#pragma once

#include <CLI/CLI.hpp>
#include <optional>

#include "cli/exit_status.h"
#include "hopsum/engine.h"

namespace hopsum {

// --backend, --num-threads and --verify-share.
void add_engine_options(CLI::App& app, EngineOptions& options);

// Adds --version and parses. Where the program should end instead of going on, gives its exit status.
std::optional<int> parse_command_line(CLI::App& app, int argc, char** argv);

}  // namespace hopsum
