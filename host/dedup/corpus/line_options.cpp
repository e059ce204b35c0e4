// Checks a request for repeated lines, and fills in its defaults.
#include <algorithm>
#include <set>

#include "dedup/corpus/lines.h"
#include "dedup/corpus/memory_limit.h"
#include "dedup/corpus/text_format.h"
#include "support/text.h"

namespace hopsum::dedup {
namespace {

void refuse_if(bool is_wrong, const std::string& why) {
  if (is_wrong) throw RequestError(why);
}

// So that the order of the fields changes no result.
std::vector<std::string> sorted_once(const std::vector<std::string>& fields) {
  const std::set<std::string> sorted(fields.begin(), fields.end());
  return {sorted.begin(), sorted.end()};
}

MatchRules rules_of(const RepeatsRequest& request) {
  using enum MatchRules::Keep;
  return {request.near, request.shingle, request.overlap,
          request.keep_highest  ? kHighest
          : request.keep_lowest ? kLowest
                                : kFirst};
}

void check_field_names(const std::vector<std::string>& fields) {
  refuse_if(fields.size() > kMaxFields, "there are at most 64 fields");
  for (const std::string& field : fields) refuse_if(field.empty() || !is_utf8(field), "a field needs a name, in UTF-8");
}

void check_matching(const RepeatsRequest& request, Session& session) {
  const MatchRules rules = rules_of(request);
  rules.check();
  refuse_if(rules.needs_sketches() && session.server_storage() != nullptr,
            "the daemon sends only digests, which show no words, scores or dates, so run this where the data is");
  refuse_if(rules.reads_text() && request.records && request.fields.empty(),
            "records are compared by their words only in a field, so name the one that has the text");
  refuse_if(request.overlap && request.against.empty(), "an overlap needs other data, such as a test set");

  check_field_names(request.against_fields);
  if (!request.against_fields.empty()) {
    refuse_if(request.against.empty(), "fields of the other data were named, but no other data");
    refuse_if(request.records && !rules.reads_text() && sorted_once(request.fields).size() != 1,
              "a field of the other data can equal only one field of the inputs, so name exactly one of those");
  }

  refuse_if(request.keep_highest && request.keep_lowest,
            "either the highest value is kept or the lowest, but not both");
  for (const auto& field : {request.keep_highest, request.keep_lowest}) {
    if (!field) continue;
    refuse_if(!request.records, "only records have a field to be kept by");
    check_field_names({*field});
  }
}

}  // namespace

void check_request(const RepeatsRequest& request, Session& session) {
  refuse_if(request.paths.empty(), "no file or folder was given");
  refuse_if(!request.records && (!request.fields.empty() || request.bad_rows != BadRows::kFail),
            "only records have fields and bad rows");
  check_field_names(request.fields);
  check_matching(request, session);
  refuse_if(request.memory && *request.memory < uint64_t{64} << 20, "the memory must be at least 64 MiB");

  refuse_if(request.output && request.output_folder, "the kept lines go to one file or to a folder, but not to both");
  refuse_if((request.output || request.output_folder) && session.server_storage() != nullptr,
            "the daemon never sends a file's bytes, so run this where the data is");
  for (const std::string& path : {request.output.value_or(""), request.removed.value_or("")}) {
    refuse_if(packed_format_named_by(path) != nullptr || path.ends_with(".parquet"),
              path + ": an output is plain text, .gz or .zst, and its name says otherwise");
  }
  for (const auto& [a, b] : {std::tie(request.output, request.removed), std::tie(request.output, request.saved_digests),
                             std::tie(request.removed, request.saved_digests)})
    refuse_if(a && a == b, a.value_or("") + ": each output needs a name of its own");

  refuse_if(std::ranges::count(request.against, "-") > 0,
            "the other data cannot be standard input or a pipe; save it to a file");
  const auto dashes = std::ranges::count(request.paths, "-");
  refuse_if(dashes > 1, "standard input can be read only once");
  refuse_if(dashes > 0 && request.output_folder, "standard input has no name in a folder, so write to one file");
  refuse_if(dashes > 0 && session.server_storage() != nullptr, "the daemon cannot read standard input");
}

LineOptions line_options(const RepeatsRequest& request, const Parameters& parameters) {
  // Not /tmp, which is often in memory itself.
  const char* variable = std::getenv("TMPDIR");
  return {request,
          {.cuts = {request.records ? Cut::kRecords : Cut::kLines},
           .parameters = parameters,
           .fields = sorted_once(request.fields),
           .lists_bad_rows = request.bad_rows != BadRows::kFail,
           .memory = request.memory.value_or(memory_limit() / 2)},
          request.temporary_folder.value_or(variable != nullptr && *variable != 0 ? variable : "/var/tmp")};
}

DigestKind LineOptions::digest_kind() const {
  return {cut.cuts[0] == Cut::kRecords ? DigestKind::Unit::kRecords : DigestKind::Unit::kLines, cut.parameters,
          cut.fields};
}

MatchRules LineOptions::rules() const { return rules_of(request); }

std::vector<std::string> LineOptions::against_fields() const { return sorted_once(request.against_fields); }

}  // namespace hopsum::dedup
