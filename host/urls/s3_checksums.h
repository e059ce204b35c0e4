#pragma once

#include "storage/stored_checksums.h"
#include "urls/client.h"

namespace hopsum::urls {

// The checksums and ETags of objects in S3, from the headers of HEAD requests.
std::shared_ptr<StoredChecksums> s3_checksums(std::shared_ptr<Client> client);

}  // namespace hopsum::urls
