#pragma once

#include "hopsum/job.h"

// The caller owns the result. It has a C name, since hopsum loads OpenSSL only when it needs it.
extern "C" hopsum::SerialHash* hopsum_new_sha256();
