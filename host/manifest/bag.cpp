// Holds a BagIt bag against RFC 8493, and against the versions 0.93 to 0.97 that came before it.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <filesystem>

#include "bag_contents.h"
#include "bag_tag_file.h"
#include "manifest/folder_lists.h"
#include "support/ascii.h"
#include "support/text.h"

namespace hopsum {
namespace {

constexpr std::string_view kPayloadManifest = "manifest-", kTagManifest = "tagmanifest-";
constexpr size_t kMaxBagManifests = 31;  // each has a bit of `listed_by`

// The ALGORITHM of a file at the bag's top that is named KIND-ALGORITHM.txt.
std::optional<std::string_view> function_in_name(std::string_view name, std::string_view kind) {
  if (!take_prefix(name, kind) || !name.ends_with(".txt") || name.find('/') != std::string_view::npos)
    return std::nullopt;
  return name.substr(0, name.size() - 4);
}

// The RFC spells SHA3-256 as sha3256, and bagit-python as sha3_256.
const Algorithm* find_bag_function(std::string_view name) {
  const auto bare = [](std::string_view text) { return replace_all(to_lower(text), {{"-", ""}, {"_", ""}}); };
  for (const Algorithm& algorithm : kAlgorithms) {
    if (algorithm != kKoala && bare(algorithm.name) == bare(name)) return &algorithm;
  }
  return nullptr;
}

// Takes the first word off `line`, and the spaces and tabs after it.
std::string_view take_field(std::string_view& line) {
  const std::string_view field = line.substr(0, line.find_first_of(" \t"));
  line.remove_prefix(std::min(line.find_first_not_of(" \t", field.size()), line.size()));
  return field;
}

bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

// One "Label: value" of bagit.txt or bag-info.txt.
struct BagElement {
  std::string label, value;  // the label is in lower case
  uint64_t line_number;
  bool is_well_spaced;  // as version 1.0 asks
};

struct BagManifest {
  std::string name;
  TagFile lines;
  const Algorithm* function;  // null if we lack it
  size_t offset;              // of its digest among a file's digests
  uint32_t bit;
};

// All the payload manifests, or all the tag manifests.
struct BagManifests {
  struct Absence {
    uint32_t listed_by = 0;
    bool is_to_be_fetched = false;
  };

  uint32_t all_bits() const { return (uint32_t{1} << each.size()) - 1; }

  bool is_payload;
  std::vector<BagManifest> each = {};
  size_t digests_size = 0;
  std::map<std::string, Absence> absent = {};
};

class BagReader {
 public:
  BagReader(const std::string& folder, Session& session, ListSink& sink)
      : folder_(folder), prefix_(with_slash(folder)), session_(session), sink_(sink), contents_(folder, session) {}

  void read() {
    read_declaration();
    if (!contents_.has_payload_folder) fail(folder_, "it has no folder named data, which a bag must have");
    for (const auto& [name, error] : contents_.unlisted_folders) {
      if (with_slash(name).starts_with("data/")) sink_.add_finding({Status::kUnreadable, prefix_ + name, "", error});
    }
    BagManifests tags = open_manifests(kTagManifest), payload = open_manifests(kPayloadManifest);
    if (payload.each.empty()) refuse(folder_ + ": it has no manifest-ALGORITHM.txt, which a bag must have");
    read_side_by_side(tags);
    report_rest(tags);
    read_side_by_side(payload);
    read_fetch_file(payload);
    report_rest(payload);
    check_oxum();
  }

 private:
  using Entry = BagContents::Entry;

  struct Match {
    std::string name;  // decoded
    Entry* entry = nullptr;
    bool is_respelt = false;
  };

  std::string path_of(const Entry& entry) const { return prefix_ + entry.name_start; }

  void fail(const std::string& path, const std::string& why) {
    sink_.fail(Error(ErrorKind::kInvalidArgument, path + ": " + why));
  }

  void report_line(const std::string& path, uint64_t number, std::string_view why) {
    sink_.add_finding({Status::kMalformed, path, "",
                       Error(ErrorKind::kInvalidArgument, fmt::format("{}: line {}: {}", path, number, why))});
  }

  // Reports the latest line as malformed if `parse` refuses it.
  void attempt_line(const TagFile& file, const auto& parse) {
    session_.check_not_cancelled();
    try {
      parse();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kInvalidArgument) throw;
      report_line(file.path(), file.line_number(), error.what());
    }
  }

  // Nothing if the bag has no such file.
  std::optional<TagFile> open_tag_file(std::string_view name) {
    const Entry* const entry = contents_.find(name);
    if (entry == nullptr) return std::nullopt;
    if (contents_.refused.contains(entry)) throw contents_.refused.at(entry).about(path_of(*entry));
    return TagFile(path_of(*entry), encoding_);
  }

  // Gives `take` each element, with the lines that continue it joined on.
  void read_elements(TagFile& file, const std::function<void(const BagElement&)>& take) {
    std::optional<BagElement> element;
    while (const std::optional<std::string_view> line = file.next()) {
      attempt_line(file, [&] {
        if (element && trim_start(*line) != *line) {
          element->value += trim_end(*line);
          return;
        }
        const size_t colon = line->find(':');
        if (colon == std::string_view::npos || colon == 0) refuse("it is not LABEL: VALUE");
        if (element) take(*element);
        const std::string_view label = line->substr(0, colon), value = line->substr(colon + 1);
        element = {to_lower(trim(label)), std::string(trim(value)), file.line_number(),
                   trim(label) == label && (value.empty() || trim_start(value) != value)};
      });
    }
    if (element) take(*element);
  }

  void check_spacing(const TagFile& file, const BagElement& element) {
    if (is_rfc_version() && !element.is_well_spaced)
      report_line(file.path(), element.line_number,
                  "BagIt 1.0 needs a space after the colon, and none around the label");
  }

  bool is_rfc_version() const { return version_ == "1.0"; }

  void read_declaration() {
    std::optional<TagFile> file = open_tag_file("bagit.txt");
    if (!file) throw Error(ErrorKind::kNotFound, folder_ + ": it has no bagit.txt, which a bag must have");
    if (file->has_byte_order_mark()) fail(file->path(), "it starts with a byte order mark, which BagIt forbids");
    const std::string expected = ": it must be two lines, BagIt-Version and then Tag-File-Character-Encoding";
    std::vector<BagElement> elements;
    read_elements(*file, [&](const BagElement& element) {
      if (elements.size() < 3) elements.push_back(element);
    });
    if (elements.size() != 2 || elements[0].label != "bagit-version" ||
        elements[1].label != "tag-file-character-encoding")
      refuse(file->path() + expected);
    version_ = elements[0].value;
    encoding_ = elements[1].value;
    if (!is_rfc_version() && (version_.size() != 4 || version_ < "0.93" || version_ > "0.97"))
      refuse(fmt::format("{}: its version is \"{:.40}\"; only 0.93 to 0.97 and 1.0 are known", file->path(), version_));
    for (const BagElement& element : elements) check_spacing(*file, element);
  }

  BagManifests open_manifests(std::string_view kind) {
    BagManifests manifests{kind == kPayloadManifest};
    for (const Entry& entry : contents_.entries) {
      const std::optional<std::string_view> name = function_in_name(entry.name(), kind);
      if (!name) continue;
      if (manifests.each.size() == kMaxBagManifests)
        throw Error(ErrorKind::kLimit, fmt::format("{}: it has over {} manifests", folder_, kMaxBagManifests));
      const Algorithm* const function = find_bag_function(*name);
      if (function == nullptr)
        fail(path_of(entry), fmt::format("hopsum has no function named {}, so the bag is not proved", *name));
      manifests.each.push_back(
          {entry.name_start, *open_tag_file(entry.name()), function, manifests.digests_size, manifests.all_bits() + 1});
      if (function != nullptr) manifests.digests_size += function->default_length;
    }
    return manifests;
  }

  // Manifests mostly have their files in one order, so few files wait for their other digests.
  void read_side_by_side(BagManifests& manifests) {
    for (bool has_more = true; std::exchange(has_more, false);) {
      for (BagManifest& manifest : manifests.each) {
        const std::optional<std::string_view> line = manifest.lines.next();
        if (!line) continue;
        has_more = true;
        if (!line->starts_with('#')) attempt_line(manifest.lines, [&] { take_line(manifests, manifest, *line); });
      }
    }
  }

  void take_line(BagManifests& manifests, const BagManifest& manifest, std::string_view line) {
    line = trim_start(line);
    const std::optional<Bytes> digest = from_hex(take_field(line));
    if (!digest || line.empty()) refuse("it is not HEX NAME");
    const Algorithm* const function = manifest.function;
    if (function != nullptr && digest->size() != function->default_length) {
      refuse(fmt::format("its digest has {} bytes, and one of {} has {}", digest->size(), function->name,
                         function->default_length));
    }
    // md5sum puts a * before a name, but a tag file's own name may start with one.
    if (line.starts_with('*') && contents_.find(line) == nullptr) line.remove_prefix(1);
    const Match match = find_listed(line, manifests.is_payload);
    if (is_rfc_version() && function_in_name(match.name, kTagManifest))
      refuse("it lists a tag manifest, which BagIt 1.0 forbids");
    if (match.entry == nullptr) {
      manifests.absent[match.name].listed_by |= manifest.bit;
      return;
    }

    Entry& entry = *match.entry;
    entry.is_respelt = entry.is_respelt || match.is_respelt;
    if ((entry.listed_by & manifest.bit) != 0) {
      // Older versions allow a repeat. Two spellings, though, may be of two files, one of which is gone.
      if (is_rfc_version() || entry.is_respelt) refuse(fmt::format("it lists {} a second time", entry.name()));
      if (function != nullptr) hand_over(entry, {{std::string(function->name), *digest}});
      return;
    }
    entry.listed_by |= manifest.bit;
    if (!entry.digests) entry.digests = std::make_unique<uint8_t[]>(manifests.digests_size);
    if (function != nullptr) std::ranges::copy(*digest, &entry.digests[manifest.offset]);
    if (entry.listed_by == manifests.all_bits()) hand_over(entry, take_digests(entry, manifests));
  }

  // Throws if the name is not in the part of the bag where it must be.
  Match find_listed(std::string_view listed, bool is_payload) {
    std::string literal(listed);
    if (listed.starts_with('.') || listed.starts_with('/') || literal.find("/.") != std::string::npos ||
        literal.find("//") != std::string::npos) {
      const std::filesystem::path path(literal);
      if (path.is_absolute() || std::ranges::count(path, std::filesystem::path("..")) > 0)
        refuse("its name is absolute or has \"..\" in it, and so could lead out of the bag");
      literal = path.lexically_normal();
    }
    if (literal.starts_with("data/") != is_payload)
      refuse(is_payload ? "its name does not start with data/" : "a tag manifest must not list a file in data/");

    const std::vector<std::string> spellings = spellings_of(literal);
    for (const std::string& spelling : spellings) {
      if (Entry* const entry = contents_.find(spelling)) return {spelling, entry, spelling != spellings[0]};
    }
    for (const std::string& spelling : spellings) {
      if (Entry* const entry = contents_.find_in_any_form(spelling)) return {spelling, entry, true};
    }
    return {spellings[0]};
  }

  // What a name may stand for, the likeliest first. Only 1.0 asks for % to be encoded, and some tools do not even then.
  std::vector<std::string> spellings_of(const std::string& literal) const {
    std::vector<std::string> spellings{literal};
    if (literal.find('%') != std::string::npos) {
      const auto decoded = [&](std::string_view percent) {
        return replace_all(literal, {{"%25", percent}, {"%0A", "\n"}, {"%0a", "\n"}, {"%0D", "\r"}, {"%0d", "\r"}});
      };
      spellings.insert(spellings.begin(), decoded("%25"));
      spellings.insert(is_rfc_version() ? spellings.begin() : spellings.end(), decoded("%"));
    }
    // An editor may have left spaces at the end of the line.
    if (const std::string_view trimmed = trim_end(literal); trimmed != literal)
      std::ranges::move(spellings_of(std::string(trimmed)), std::back_inserter(spellings));
    return spellings;
  }

  static std::vector<ListedDigest> take_digests(Entry& entry, const BagManifests& manifests) {
    const std::unique_ptr<uint8_t[]> kept = std::move(entry.digests);
    std::vector<ListedDigest> digests;
    for (const BagManifest& manifest : manifests.each) {
      if (manifest.function == nullptr || (entry.listed_by & manifest.bit) == 0) continue;
      const uint8_t* const start = &kept[manifest.offset];
      digests.push_back(
          {std::string(manifest.function->name), Bytes(start, start + manifest.function->default_length)});
    }
    return digests;
  }

  void hand_over(const Entry& entry, std::vector<ListedDigest> digests) {
    if (contents_.refused.contains(&entry)) {
      sink_.add_finding({Status::kUnreadable, path_of(entry), "", contents_.refused.at(&entry)});
    } else if (!digests.empty()) {  // or else a function that we lack has already failed the bag
      sink_.add_file({.name = path_of(entry), .digests = std::move(digests), .is_exact = true});
    }
  }

  void read_fetch_file(BagManifests& payload) {
    std::optional<TagFile> file = open_tag_file("fetch.txt");
    if (!file) return;
    while (std::optional<std::string_view> line = file->next()) {
      attempt_line(*file, [&] {
        line = trim_start(*line);
        const std::string_view url = take_field(*line), length = take_field(*line);
        const size_t colon = url.find(':');
        const bool has_scheme = colon != std::string_view::npos && colon > 0 && colon < url.find('/');
        if (!has_scheme || (length != "-" && !is_digits(length)) || line->empty()) refuse("it is not URL LENGTH NAME");
        const Match match = find_listed(*line, true);
        if (match.entry != nullptr) return;
        const auto absence = payload.absent.find(match.name);
        if (absence == payload.absent.end()) refuse("no manifest lists its file");
        absence->second.is_to_be_fetched = true;
      });
    }
  }

  // Once the manifests are read: the files that some or all of them leave out, and those that are not there.
  void report_rest(const BagManifests& manifests) {
    for (Entry& entry : contents_.entries) {
      if (entry.is_payload() != manifests.is_payload || entry.listed_by == manifests.all_bits()) continue;
      session_.check_not_cancelled();
      if (entry.listed_by != 0) hand_over(entry, take_digests(entry, manifests));
      if (entry.listed_by == 0 && entry.is_payload()) {
        sink_.add_finding({Status::kNew, path_of(entry), "", Error(ErrorKind::kIo, "no manifest of the bag lists it")});
      } else if (is_rfc_version() && (entry.is_payload() || function_in_name(entry.name(), kPayloadManifest))) {
        fail(path_of(entry), manifests.each[std::countr_one(entry.listed_by)].name + " must list it, and does not");
      }
    }
    for (const auto& [name, absence] : manifests.absent) {
      const std::string why = manifests.each[std::countr_zero(absence.listed_by)].name +
                              " lists it, but it is not in the bag" +
                              (absence.is_to_be_fetched ? "; fetch.txt says where to get it" : "");
      sink_.add_finding({Status::kMissing, prefix_ + name, "", Error(ErrorKind::kNotFound, why)});
    }
  }

  void check_oxum() {
    std::optional<TagFile> file = open_tag_file(version_ < "0.96" ? "package-info.txt" : "bag-info.txt");
    if (!file) return;
    bool has_oxum = false;
    read_elements(*file, [&](const BagElement& element) {
      check_spacing(*file, element);
      if (element.label != "payload-oxum") return;
      if (std::exchange(has_oxum, true) && is_rfc_version())
        report_line(file->path(), element.line_number, "it gives Payload-Oxum a second time");
      const std::string_view value = trim(element.value), bytes = value.substr(0, value.find('.'));
      const std::string_view files = value.substr(std::min(bytes.size() + 1, value.size()));
      if (!is_digits(bytes) || !is_digits(files)) {
        report_line(file->path(), element.line_number, "Payload-Oxum must be BYTES.FILES");
      } else if (parse_unsigned(bytes) != contents_.payload_bytes || parse_unsigned(files) != contents_.payload_files) {
        fail(file->path(), fmt::format("its Payload-Oxum is {:.60}, but the bytes and files in data/ are {}.{}", value,
                                       contents_.payload_bytes, contents_.payload_files));
      }
    });
  }

  const std::string folder_, prefix_;
  Session& session_;
  ListSink& sink_;
  BagContents contents_;
  std::string version_, encoding_ = "UTF-8";  // bagit.txt itself is always in UTF-8
};

}  // namespace

bool is_bag(const std::string& folder) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (fs::exists(fs::symlink_status(with_slash(folder) + "bagit.txt", error))) return true;
  if (!fs::is_directory(with_slash(folder) + "data", error)) return false;
  for (fs::directory_iterator entry(folder, error); entry != fs::end(entry); entry.increment(error)) {
    if (function_in_name(entry->path().filename().native(), kPayloadManifest)) return true;
  }
  return false;
}

void read_bag(const std::string& folder, Session& session, ListSink& sink) {
  try {
    BagReader(folder, session, sink).read();
  } catch (const Error& error) {
    if (error.ends_the_job()) throw;
    sink.fail(error);  // so that what the sink already has is still checked and reported
  }
}

}  // namespace hopsum
