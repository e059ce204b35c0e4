// The forms of `compare_copies` in which a side is a folder, or a store's prefix.
#pragma once

#include "hopsum/manifest.h"

namespace hopsum {

Totals compare_list_and_folder(Session& session, const CompareRequest& request, bool is_list_earlier,
                               ManifestListener& listener);

Totals compare_folders(Session& session, const CompareRequest& request, ManifestListener& listener);

}  // namespace hopsum
