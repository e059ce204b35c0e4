#pragma once

#include <thread>

#include "helpers/support.h"
#include "hopsum/image.h"

namespace hopsum::test {

using Ranges = std::vector<ByteRange>;

// Runs the map jobs on files in a scratch folder, and keeps their notes.
class MapJobs : public ::testing::Test, public Listener {
 protected:
  ImageRequest image(const std::string& name) const { return {scratch_.path(name), view_, function_}; }
  Output output(const std::string& name) const { return {scratch_.path(name), true}; }

  Bytes write(const std::string& name, const std::string& map) {
    return write_map(session_, {image(name), output(map)}, *this).output.first(32);
  }

  Damage check(const std::string& name, const std::string& map, ByteRange part = {0, UINT64_MAX},
               std::optional<Bytes> expected = {}) {
    return check_map(session_, {image(name), scratch_.path(map), part, std::move(expected)}, *this);
  }

  // The new map is called "updated". Without a list, the image must be an overlay.
  ImageDigest update(const std::string& name, const std::string& base, std::optional<std::string> list = {},
                     std::optional<Bytes> expected = {}) {
    if (list) list = scratch_.write("list", *list);
    return update_map(session_, {image(name), scratch_.path(base), list, output("updated"), std::move(expected)},
                      *this);
  }

  Damage compare(const std::string& earlier, const std::string& later) const {
    return compare_maps(scratch_.path(earlier), scratch_.path(later));
  }

  // Continues `map` as if a killed run had left these bytes of it.
  Bytes resume(const std::string& name, const std::string& map, std::string_view unfinished) {
    scratch_.write(map + ".hopsum-part", unfinished);
    notes_.clear();
    return write_map(session_, {image(name), {scratch_.path(map), true, true}}, *this).output.first(32);
  }

  // So that the next change gives a file other times.
  static void let_the_clock_tick() { std::this_thread::sleep_for(std::chrono::milliseconds(20)); }

  void on_note(const std::string& message, std::string_view /*remedy*/) override { notes_ += message + "\n"; }

  Scratch scratch_;
  Session session_;
  ImageView view_;
  FunctionChoice function_;
  std::string notes_;
};

}  // namespace hopsum::test
