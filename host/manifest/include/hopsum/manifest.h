// The jobs on manifests. A manifest is a list of digests and names, as coreutils writes it. "-" is standard input.
#pragma once

#include "hopsum/image.h"

namespace hopsum {

// What a job found out about one name.
enum class Status {
  kUnchanged,  // it was read, and has the listed digest
  kChanged,
  kMissing,
  kNew,
  kMoved,
  kUnreadable,
  kMalformed,  // a line of the manifest; the name is the manifest's
  kTrusted,    // an update did not read it, since its version is the same
  kDropped,    // an update took it out
  kKept,       // an update could not see it, and left its entry alone

  // An update found other content in these, and kept the old digest.
  kDamaged,      // its size and modification time say that nobody edited it
  kUnexplained,  // it has no saved version, and is no newer than the manifest
};
inline constexpr std::array kStatusNames{"unchanged", "changed", "missing", "new",  "moved",   "unreadable",
                                         "malformed", "trusted", "dropped", "kept", "damaged", "unexplained"};
inline const char* name_of(Status status) { return kStatusNames[static_cast<size_t>(status)]; }

struct Finding {
  Status status;
  std::string name;
  std::string old_name = {};        // if it moved
  std::optional<Error> error = {};  // why it could not be checked
};

// It is valid only during the event. The digest is drawn from `output`, so it may be of any length.
struct FileDigest {
  const std::string& name;
  std::string_view tag;  // of the function, such as "KT128"
  uint64_t length;
  const HashOutput& output;
};

class ManifestListener : public Listener {
 public:
  // From the jobs that hash, unless they have an output or an expected digest.
  virtual void on_digest(const FileDigest& /*digest*/) {}

  // From the others. An audit and a comparison only count what is unchanged.
  virtual void on_finding(const Finding& /*finding*/) {}

  // The two sides' names start with different folders, and one is taken for a copy of the other.
  virtual void on_copy(const std::string& /*original*/, const std::string& /*copy*/) {}
};

struct Totals {
  bool ok = true;                 // nothing failed or is damaged and, except in an update, nothing differs
  uint64_t files = 0, bytes = 0;  // that were given a digest, or checked
  std::array<uint64_t, kStatusNames.size()> findings{};

  std::vector<Algorithm> functions = {};  // by which files were found unchanged
  uint64_t weakly_proved = 0;             // of the unchanged files, those that have only a CRC, MD5 or SHA-1

  // Of a bucket's objects in a comparison. A stored checksum proves the upload, and not what the store holds today.
  uint64_t judged_by_store = 0, downloaded = 0;

  uint64_t count(Status status) const { return findings[static_cast<size_t>(status)]; }
};

struct LineFormat {
  enum class Form { kPlain, kTagged, kDigestOnly, kRaw, kJson };

  Form form = Form::kPlain;
  bool marks_binary = false;     // with a * before the name, as coreutils does
  bool zero_terminated = false;  // and then names are not escaped
  bool for_terminal = false;     // control characters are escaped
};

// Gives `write` a digest's line, in pieces. JSON also gets the `counts`.
void format_line(const LineFormat& format, const FileDigest& digest, const std::function<void(std::string_view)>& write,
                 std::span<const std::pair<const char*, uint64_t>> counts = {});

struct HashRequest {
  std::vector<std::string> paths = {};
  bool recursive = false;                      // a folder stands for the files under it
  std::optional<Output> manifest = {};         // not written unless every file gets its digest
  LineFormat format = {};                      // `zero_terminated` also applies to `paths_from`
  std::optional<std::string> paths_from = {};  // a file with more paths, one on each line
  Selection selection = {};
  FunctionChoice function = {};
  Caching caching = Caching::kAuto;
  ImageView view = {};
  std::optional<Bytes> expected = {};           // each digest is checked against this instead
  std::optional<std::string> own_file = {};     // where the listener writes the digests, so that no walk takes it in
  std::vector<Algorithm> more_algorithms = {};  // from the same read; each file then gets a digest of each
};

// A digest for each file, in order. With `manifest`, this is the job that writes one.
Totals hash_files(Session& session, const HashRequest& request, ManifestListener& listener);

// One digest for each folder, which covers its files' names and contents.
Totals hash_trees(Session& session, const HashRequest& request, ManifestListener& listener);

struct UpdateRequest {
  std::vector<std::string> paths = {};
  Output manifest = {};    // `overwrite` replaces one that is of another function or other folders
  LineFormat format = {};  // plain or tagged
  Selection selection = {};
  FunctionChoice function = {};
  Caching caching = Caching::kAuto;
  bool drops_absent = false;  // even if a drive seems not to be mounted

  // Files, or folders of files, whose present content is taken though it seems damaged.
  std::vector<std::string> accepted = {};
};

// Brings a manifest up to date, or creates it. It reads only the files that are new or may have changed.
Totals update_manifest(Session& session, const UpdateRequest& request, ManifestListener& listener);

struct CheckRequest {
  std::vector<std::string> manifests = {};  // lists of any function, BagIt bags, or Hugging Face caches
  bool ignores_missing = false;
  bool zero_terminated = false;
  FunctionChoice function = {};
  Caching caching = Caching::kAuto;
  ImageView view = {};

  // A KT128 manifest to write from the same read, if all pass.
  std::optional<Output> converted = {};
  LineFormat converted_format = {};

  bool may_read_standard_input = true;  // if not, a line that names "-" is malformed
};

// It is `ok` if every line is well formed, every file matches, and each manifest verified at least one.
Totals check_manifests(Session& session, const CheckRequest& request, ManifestListener& listener);

struct AuditRequest {
  std::string manifest, folder;
  bool zero_terminated = false;
  Selection selection = {};
  FunctionChoice function = {};
  Caching caching = Caching::kAuto;
};

// Holds a manifest against all of a folder, so it also finds what is new or has moved. Names are relative to the
// folder.
Totals audit_folder(Session& session, const AuditRequest& request, ManifestListener& listener);

struct CompareRequest {
  std::string earlier, later;  // each is a manifest, a folder or a bucket's prefix
  bool zero_terminated = false;
  Selection selection = {};
  FunctionChoice function = {};
  Caching caching = Caching::kAuto;
  bool downloads = false;  // reads a bucket's objects even where the store's checksums could decide
};

// The same findings from any two copies.
Totals compare_copies(Session& session, const CompareRequest& request, ManifestListener& listener);

// Each checkpoint is a safetensors file, an index or a folder. Its tensors are named CHECKPOINT#TENSOR.
struct TensorRequest {
  std::vector<std::string> checkpoints;
  std::optional<Output> manifest = {};
  LineFormat format = {};
  FunctionChoice function = {};
  Caching caching = Caching::kAuto;
};

Totals hash_tensors(Session& session, const TensorRequest& request, ManifestListener& listener);

struct CheckTensorsRequest {
  std::vector<std::string> manifests;
  std::optional<std::string> audited = {};  // a checkpoint to audit, instead of checking those that the lines name
  bool zero_terminated = false;
  FunctionChoice function = {};
  Caching caching = Caching::kAuto;
};

Totals check_tensors(Session& session, const CheckTensorsRequest& request, ManifestListener& listener);

}  // namespace hopsum
