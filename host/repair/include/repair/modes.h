// The four things that the job can do.
#pragma once

#include "hopsum/repair.h"

namespace hopsum::mend {

// What each of them is given. It passes events on, and counts them.
struct Job {
  Session& session;
  const RepairRequest& request;
  RepairListener& listener;
  RepairTotals totals = {};

  void tell(const RepairEvent& event, uint64_t written_bytes = 0) {
    ++(event.kind == RepairEvent::Kind::kLeft ? totals.left : totals.written);
    totals.written_bytes += written_bytes;
    listener.on_event(event);
  }
};

void repair_image(Job& job);
void undo_image(Job& job);
void repair_folder(Job& job);
void undo_folder(Job& job);

inline Error nothing_to_undo(const std::string& saved_path) {
  return {ErrorKind::kNotFound, "there is nothing to undo, since nothing is saved in " + saved_path};
}

}  // namespace hopsum::mend
