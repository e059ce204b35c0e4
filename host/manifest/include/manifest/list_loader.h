#pragma once

#include "manifest/list_formats.h"
#include "manifest/root.h"
#include "manifest/tally.h"

namespace hopsum {

// Reads a whole list, for an audit or a comparison. `identity_of` may throw to make a line malformed.
// Nothing if any line is.
std::optional<ListedFiles> load_list(const ListRequest& request, Session& session, Tally& tally,
                                     const std::function<std::string(const ListedFile&)>& identity_of);

// Reports the line as malformed.
void reject_line(const std::string& list, const ListedFile& file, const Error& error, Tally& tally);

// Whether no line has been reported so. If one has, this says that nothing is compared.
bool is_well_formed(const std::string& list, Tally& tally);

// Throws if none is left, or a name has two identities.
void filter_and_sort(ListedFiles& listed, const Filter& filter);

}  // namespace hopsum
