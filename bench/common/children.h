// The programs that the benchmarks start.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

#include "hopsum/bytes.h"
#include "input/descriptor.h"

namespace hopsum::bench {

using Command = std::vector<std::string>;

// The path of `name` in this program's own folder.
std::string sibling(const std::string& name);
bool is_on_path(const std::string& name);

// A child process. It is killed when this object is destroyed, or when this process dies.
class Child {
 public:
  explicit Child(const Command& command);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }

  // Waits for it to end, and gives all that it printed. Throws if it failed.
  std::string output();

 private:
  std::string name_;
  Descriptor output_;
  pid_t pid_ = 0;
};

// A private folder, removed with all in it.
class Workspace {
 public:
  Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  std::string path(const std::string& name) const { return root_ / name; }

 private:
  std::filesystem::path root_;
};

// A hopsumd of this run's own, on a Unix socket, that has started its GPUs.
class PrivateDaemon {
 public:
  explicit PrivateDaemon(Command arguments);

  const std::string& address() const { return address_; }
  std::string socket_path() const { return workspace_.path("socket"); }
  double cpu_seconds() const;

  // From /proc: "VmRSS" and "VmHWM" in KiB, or "Threads".
  uint64_t status(const std::string& field) const;
  uint64_t descriptors() const;

 private:
  Workspace workspace_;
  std::string address_;
  Child child_;
};

Bytes random_data(size_t size);

}  // namespace hopsum::bench
