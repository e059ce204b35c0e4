#include "common/children.h"

#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <thread>

#include "hopsum/client.h"
#include "input/file.h"
#include "storage/daemons.h"

namespace hopsum::bench {
namespace {

namespace fs = std::filesystem;

Command daemon_command(Command arguments, const std::string& address) {
  arguments.insert(arguments.begin(), {sibling("hopsumd"), "--listen", address, "--log-level", "error"});
  return arguments;
}

bool is_ready(const std::string& address) {
  try {
    Engine engine({.backend = Backend::kCpu});
    return hopsum_connect({.servers = {address}}, engine)->devices()[0].second.why_no_gpu.find("still starting") ==
           std::string::npos;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::string sibling(const std::string& name) { return fs::read_symlink("/proc/self/exe").parent_path() / name; }

bool is_on_path(const std::string& name) {
  const char* path = std::getenv("PATH");
  const std::vector<std::string> folders = absl::StrSplit(path != nullptr ? path : "", ':');
  return std::ranges::any_of(
      folders, [&](const std::string& folder) { return access((folder + "/" + name).c_str(), X_OK) == 0; });
}

Child::Child(const Command& command) : name_(command[0]) {
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  int ends[2];
  check_system(pipe2(ends, O_CLOEXEC));
  output_ = Descriptor(ends[0]);
  const Descriptor write_end(ends[1]);
  // fork would copy the page tables of gigabytes of test data into the time measured, and posix_spawn cannot ask for
  // the signal.
  // NOLINTNEXTLINE(bugprone-unsafe-functions)
  pid_ = vfork();
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(ends[1], STDOUT_FILENO);
    execvp(arguments[0], arguments.data());
    _exit(127);
  }
  check_system(pid_, "cannot start a program");
}

Child::~Child() {
  if (pid_ <= 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

std::string Child::output() {
  File pipe(std::move(output_));
  const Bytes printed = read_whole(pipe, size_t{1} << 32);
  int status = 0;
  waitpid(std::exchange(pid_, 0), &status, 0);
  if (status != 0) throw Error(ErrorKind::kIo, name_ + " failed");
  return std::string(chars_of(printed));
}

Workspace::Workspace() {
  std::string name = fs::temp_directory_path() / "hopsum-bench-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw system_error(errno, name);
  root_ = name;
}

Workspace::~Workspace() {
  std::error_code ignored;
  fs::remove_all(root_, ignored);
}

PrivateDaemon::PrivateDaemon(Command arguments)
    : address_("unix:" + socket_path()), child_(daemon_command(std::move(arguments), address_)) {
  for (int tries = 0; !is_ready(address_); ++tries) {
    if (tries == 3000 || waitpid(child_.pid(), nullptr, WNOHANG) != 0)
      throw Error(ErrorKind::kUnavailable, "hopsumd did not start");
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

double PrivateDaemon::cpu_seconds() const {
  clockid_t clock{};
  timespec used{};
  if (clock_getcpuclockid(child_.pid(), &clock) == 0) clock_gettime(clock, &used);
  return used.tv_sec + 1e-9 * used.tv_nsec;
}

uint64_t PrivateDaemon::status(const std::string& field) const {
  std::ifstream lines("/proc/" + std::to_string(child_.pid()) + "/status");
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(field + ":")) return std::stoull(line.substr(field.size() + 1));
  }
  throw Error(ErrorKind::kUnavailable, "hopsumd has died");
}

uint64_t PrivateDaemon::descriptors() const {
  return std::distance(fs::directory_iterator("/proc/" + std::to_string(child_.pid()) + "/fd"), {});
}

Bytes random_data(size_t size) {
  Bytes data((size + 7) / 8 * 8);
  uint64_t state = 0x9E3779B97F4A7C15;
  for (size_t offset = 0; offset < size; offset += 8) {
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    std::copy_n(reinterpret_cast<const uint8_t*>(&state), 8, &data[offset]);
  }
  data.resize(size);
  return data;
}

}  // namespace hopsum::bench
