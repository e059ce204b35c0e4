// Whole programs as contenders.
#pragma once

#include "product/bench.h"
#include "support/text.h"

namespace hopsum::bench {

inline Contender program(const std::string& name, const Command& command, bool gives_the_digest,
                         std::vector<Ceiling> ceilings = {}) {
  const auto run = [=] {
    const std::string printed = Child(command).output();
    return gives_the_digest ? from_hex(printed.substr(0, 64)).value_or(Bytes()) : Bytes();
  };
  return {name, run, std::move(ceilings), gives_the_digest};
}

inline Command tree_command(const std::string& folder, const char* backend) {
  return {sibling("hopsum"), "--tree", "--no-names", "--backend", backend, folder};
}

// A command that runs `xargs -0 TOOL` on every file in the folder.
inline Command for_each_file(const std::string& folder, const std::string& tool) {
  return {"sh", "-c", R"(find "$0" -type f -print0 | xargs -0 )" + tool + " >/dev/null", folder};
}

}  // namespace hopsum::bench
