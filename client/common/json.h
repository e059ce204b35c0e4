#pragma once

#include "common/console.h"
#include "support/json.h"

namespace hopsum::cli {

inline void print_json(Console& console, const Json& object) {
  console.print(json_text(object, console.prints_to_terminal()) + "\n");
}

}  // namespace hopsum::cli
