// Runs one of the library's jobs on a thread of its own, so that Python's thread stays free to answer signals.
#pragma once

#include <unistd.h>

#include <condition_variable>

#include "options.h"

namespace hopsum::python {

// Makes the Python object for something that a job met. It is called with the GIL, but is made and may be destroyed
// without it, so it must hold no Python object.
using Event = std::function<nb::object()>;

// What a job's thread and Python's have in common.
class Channel {
 public:
  // Waits while Python is far behind. `size` is that of any large data which the event holds.
  void send(Event event, size_t size = 0);

  // Has Python take what was sent now, instead of waiting for more.
  void flush();

 private:
  friend class Job;

  // Cancels the job, and waits a short while for its thread. One that is stuck, as in opening a FIFO, is left behind.
  void stop();

  const pid_t process_ = getpid();

  std::mutex mutex_;  // guards all below
  std::condition_variable has_news_, has_room_;
  std::vector<Event> events_;
  size_t queued_size_ = 0;
  Session* session_ = nullptr;
  Engine* connecting_ = nullptr;  // while the session is being made, and waits for its daemons
  bool is_flushed_ = false, is_stopped_ = false, has_ended_ = false;
  uint64_t final_bytes_ = 0;
  std::exception_ptr error_;
};

// hopsum._job.events_of drives it.
class Job {
 public:
  // It sends the job's totals as its last event. Like an Event, it holds no Python object.
  using Work = std::function<void(Session&, Channel&)>;

  Job(const Options& options, Work work);
  Job(Job&&) = default;
  ~Job() { close(); }

  // The events of the next moment, which may be none. After the last it gives None, or throws what the job threw.
  nb::object next_events();

  // The bytes done and the bytes in all, or None while the job is not reading.
  nb::object progress();

  void close();

  // Has the jobs that are still running stopped when Python exits, before the libraries that they use are torn down.
  static void stop_all_at_exit();

 private:
  static void run(const std::shared_ptr<Channel>& channel, SessionOptions options, const Work& work);

  std::shared_ptr<Channel> channel_ = std::make_shared<Channel>();
};

// Sends on the events that all jobs have. `Base` is the kind of listener that the job takes.
template <class Base>
class Sender : public Base {
 public:
  explicit Sender(Channel& channel) : channel_(channel) {}

  void on_failure(const std::string& name, const Error& error) override {
    channel_.send([name, error = name.empty() ? error : error.about(name)] {
      return nb::make_tuple("failure", name_to_python(name), to_python(error));
    });
  }
  void on_skipped(const std::string& path, const std::string& what) override {
    channel_.send([path, what] { return nb::make_tuple("skipped", name_to_python(path), name_to_python(what)); });
  }
  void on_note(const std::string& message, std::string_view remedy) override {
    channel_.send([note = Error(ErrorKind::kIo, message, remedy)] {
      return nb::make_tuple("note", nb::str(nb::handle(to_python(note))));
    });
  }
  void on_waiting() override { channel_.flush(); }

 protected:
  Channel& channel_;
};

// Each adds its functions to the module.
void bind_duplicate_jobs(nb::module_& module);
void bind_manifest_jobs(nb::module_& module);
void bind_record_jobs(nb::module_& module);
void bind_shard_tasks(nb::module_& module);
void bind_repair_job(nb::module_& module);

}  // namespace hopsum::python
