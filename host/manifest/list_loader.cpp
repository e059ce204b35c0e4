#include "manifest/list_loader.h"

#include "support/url.h"

namespace hopsum {
namespace {

class Loader : public ListSink {
 public:
  Loader(const std::string& list, Session& session, Tally& tally,
         std::function<std::string(const ListedFile&)> identity_of)
      : listed{list}, session_(session), tally_(tally), identity_of_(std::move(identity_of)) {}

  void add_file(ListedFile file) override {
    session_.check_not_cancelled();
    listed.starts_with_dot = listed.starts_with_dot && (file.name.starts_with("./") || file.name.starts_with(".\\"));
    try {
      listed.entries.push_back({normal_name(without_secrets(file.name)), identity_of_(file)});
    } catch (const Error& error) {
      reject_line(listed.path, file, error, tally_);
    }
  }
  void add_finding(Finding finding) override { tally_.add(finding); }
  void fail(const Error& error) override { tally_.add({Status::kMalformed, listed.path, "", error}); }
  void note(const std::string& message) override { tally_.note(message); }

  ListedFiles listed;

 private:
  Session& session_;
  Tally& tally_;
  const std::function<std::string(const ListedFile&)> identity_of_;
};

}  // namespace

std::optional<ListedFiles> load_list(const ListRequest& request, Session& session, Tally& tally,
                                     const std::function<std::string(const ListedFile&)>& identity_of) {
  if (is_folder_list(request.path))
    refuse(request.path + ": it is a folder, and only a list in a file is audited or compared");
  Loader loader(request.path, session, tally, identity_of);
  read_list(request, session, loader);
  return is_well_formed(request.path, tally) ? std::optional(std::move(loader.listed)) : std::nullopt;
}

void reject_line(const std::string& list, const ListedFile& file, const Error& error, Tally& tally) {
  tally.add({Status::kMalformed, list, "", error.about(list + ": line " + std::to_string(file.line))});
}

bool is_well_formed(const std::string& list, Tally& tally) {
  if (tally.totals.ok) return true;
  tally.fail("", {ErrorKind::kInvalidArgument, list + ": nothing was compared, since it has malformed lines"});
  return false;
}

void filter_and_sort(ListedFiles& listed, const Filter& filter) {
  std::erase_if(listed.entries,
                [&](const InventoryEntry& entry) { return !filter.admits_with_its_folders(entry.name); });
  if (listed.entries.empty()) throw Error(ErrorKind::kIo, listed.path + ": no file was verified: it lists none");
  with_error_prefix(listed.path, [&] { sort_inventory(listed.entries); });
}

}  // namespace hopsum
