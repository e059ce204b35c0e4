#pragma once

#include "common/advice.h"
#include "common/console.h"
#include "hopsum/job.h"

namespace hopsum::cli {

// Shows the events that all jobs have on standard error. `Base` is the kind of listener that the job takes.
template <class Base = Listener>
class ConsoleListener : public Base {
 public:
  explicit ConsoleListener(Console& console) : console_(console) {}

  void on_failure(const std::string& name, const Error& error) override {
    console_.fail(with_advice(name.empty() ? error : error.about(name)));
  }
  void on_skipped(const std::string& path, const std::string& what) override {
    on_note(path + ": skipped " + what, {});
  }
  void on_note(const std::string& message, std::string_view remedy) override {
    console_.flush();
    console_.note(with_advice(message, remedy));
  }
  void on_waiting() override { console_.flush(); }

 protected:
  Console& console_;
};

}  // namespace hopsum::cli
