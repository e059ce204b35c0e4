// Turns a call's keywords into the parts of a request. Python has checked their names.
#pragma once

#include "hopsum/client.h"
#include "hopsum/job.h"
#include "interpreter.h"

namespace hopsum::python {

// From str or bytes. "-" becomes "./-", so that it is not standard input.
std::string path_of(nb::handle path);
std::vector<std::string> paths_of(nb::handle paths);

// A keyword that is None counts as not given.
class Options {
 public:
  explicit Options(nb::dict keywords);

  nb::object get(const char* name) const;
  bool has(const char* name) const { return !get(name).is_none(); }
  bool flag(const char* name) const { return static_cast<bool>(nb::bool_(get(name))); }
  std::optional<std::string> text(const char* name) const;
  std::optional<std::string> path(const char* name) const;
  std::optional<std::string> field(const char* name) const;  // in UTF-8, whatever the locale
  std::optional<double> number(const char* name) const;

  // These keywords take one value or several.
  std::vector<std::string> texts(const char* name) const;
  std::vector<std::string> paths(const char* name) const;
  std::vector<std::string> fields(const char* name) const;

  FunctionChoice function() const;
  Selection selection() const;
  Caching caching() const { return flag("direct") ? Caching::kDirect : Caching::kAuto; }
  Output output(const std::string& path) const;

  // The environment fills in the route, as it does for the programs.
  SessionOptions session(const std::function<void(const std::string&)>& on_warning) const;

  // The path of one of the libraries that a wheel carries. Throws, and names the `feature`, if it is not there.
  std::string library(const char* name, const char* feature) const;

 private:
  std::vector<std::string> servers() const;
  std::optional<std::chrono::milliseconds> patience() const;

  // All but the servers and the token file's token. `token_file` gets that file's name.
  ClientOptions client(std::string& token_file) const;

  nb::dict keywords_;
  std::shared_ptr<const FileSystem> files_;  // with the keyword `pins_folder`
};

}  // namespace hopsum::python
