#include "helpers/process.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <regex>
#include <thread>

#include "input/descriptor.h"

namespace hopsum::test {
namespace {

std::string daemon_command(const Scratch& scratch, const std::string& arguments) {
  static int count = 0;
  const bool has_address = arguments.find("--listen") != std::string::npos;
  return "exec hopsumd " + arguments +
         (has_address ? "" : " --listen unix:" + scratch.path(std::to_string(++count) + ".sock"));
}

}  // namespace

Process::Process(const std::string& folder, const std::string& command) {
  std::string script = "set -e -o pipefail; cd '" + folder + "' && export PATH='" + bin_directory().string() +
                       "':$PATH XDG_RUNTIME_DIR=$PWD && exec </dev/null >'" + streams_.write("out", "") + "' 2>'" +
                       streams_.write("err", "") + "'\n" + command;
  std::string shell = "bash", option = "-c";
  const std::array<char*, 4> arguments{shell.data(), option.data(), script.data(), nullptr};
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
  if (const int error = posix_spawnp(&pid_, "bash", nullptr, &attributes, arguments.data(), environ))
    throw system_error(error, "bash");
}

Process::~Process() {
  if (status_) return;
  signal(SIGKILL);
  wait();
}

bool Process::is_running() {
  if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) == pid_) status_ = status;
  return !status_;
}

void Process::signal(int number) const { kill(-pid_, number); }

Outcome Process::wait() {
  if (!eventually([&] { return !is_running(); })) {
    ADD_FAILURE() << "a command did not end: " << err();
    signal(SIGKILL);
    waitpid(pid_, &status_.emplace(), 0);
  }
  Outcome outcome{WIFEXITED(*status_) ? WEXITSTATUS(*status_) : 128 + WTERMSIG(*status_), streams_.read("out"), err()};
  EXPECT_THAT(outcome.err, ::testing::AllOf(Not(HasSubstr("Sanitizer")), Not(HasSubstr("runtime error:"))));
  return outcome;
}

Daemon::Daemon(const Scratch& scratch, const std::string& arguments)
    : Process(scratch.path(), daemon_command(scratch, arguments)) {
  eventually([&] { return !logged("address").empty() || !is_running(); });
  address_ = logged("address");
  if (address_.empty()) throw std::runtime_error("hopsumd did not start: " + err());
}

std::string Daemon::logged(const std::string& field) const {
  const std::string log = err();
  std::smatch match;
  return std::regex_search(log, match, std::regex("\"" + field + "\":\"?([^\",}]+)[\",}]")) ? match.str(1) : "";
}

bool eventually(const std::function<bool()>& condition) {
  for (const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60); !condition();) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

std::string ProgramTest::output_of(const std::string& command) const {
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.status, 0) << command << "\n" << outcome.err;
  return outcome.out;
}

void ProgramTest::expect_failure(const std::string& command, int status, const std::string& words) const {
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.status, status) << command << "\n" << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr(words)) << command;
}

void ProgramTest::let_the_clock_tick() { std::this_thread::sleep_for(std::chrono::milliseconds(30)); }

}  // namespace hopsum::test
