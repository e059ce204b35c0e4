// Tables with a transaction log. Their folders still hold rows that the log has deleted, so they are not corpora.
#pragma once

#include "storage/storage.h"

namespace hopsum::dedup {

// Whether a folder with an entry of this name may be such a table.
bool may_be_table_log(std::string_view name);

// These throw if the folder is such a table; and if it is a partition or the data folder of one.
void refuse_table(Storage& storage, const std::string& folder);
void refuse_part_of_table(Storage& storage, const std::string& real_folder);

}  // namespace hopsum::dedup
