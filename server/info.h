#pragma once

#include "calls/call_limits.h"
#include "hopsum/engine.h"
#include "hopsum/v1/hash.pb.h"

namespace hopsum::server {

v1::GetInfoResponse describe_daemon(const Engine& engine, const Limits& limits, const std::string& descriptor_suffix);

}  // namespace hopsum::server
