#pragma once

#include "calls/call_limits.h"
#include "engine/scheduler.h"
#include "hopsum/v1/hash.pb.h"

namespace hopsum::server {

v1::GetInfoResponse describe_daemon(const Scheduler& scheduler, const Limits& limits);

}  // namespace hopsum::server
