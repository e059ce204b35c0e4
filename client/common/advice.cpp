#include "common/advice.h"

#include "hopsum/remedies.h"

namespace hopsum::cli {
namespace {

constexpr std::pair<std::string_view, std::string_view> kAdvice[] = {
    {remedy::kAccept, "restore each from a backup, or take it as it is now with --accept NAME"},
    {remedy::kAllowBacking, "to read it, give --allow-backing"},
    {remedy::kAllowUrl, "to fetch it, give --allow-url PREFIX"},
    {remedy::kAssumeMounted, "if it is, or is a new one, give --assume-mounted"},
    {remedy::kAudit, "--audit names the others"},
    {remedy::kChangeList, "give it with --changed"},
    {remedy::kCheckMap, "see --check-map"},
    {remedy::kCustomization, "give the same --custom"},
    {remedy::kCheckFirst,
     "find out which with -c; then give its function with -a, or replace its digests with --force"},
    {remedy::kDropAbsent, "if the data is gone, give --drop-absent"},
    {remedy::kExpect, "check one file against it with: hopsum FILE --expect DIGEST"},
    {remedy::kFilter, "see --include and --exclude"},
    {remedy::kFunction, "see -a, --custom and --key-file, or --image for the disk in an image"},
    {remedy::kHiddenName, "to skip it, --exclude it; to read all such names, give --include '*'"},
    {remedy::kHiddenOtherData, "give it an --against of its own, or leave it out with --against-exclude"},
    {remedy::kImageFormat, "see --image"},
    {remedy::kInto, "--into chooses the folder"},
    {remedy::kKey, "give it with --key-file"},
    {remedy::kLength, "to accept that, give its length with --length"},
    {remedy::kLinks, "give -L to follow links, or -P not to"},
    {remedy::kMemory, "see --memory"},
    {remedy::kNoSignRequest, "for a public bucket, give --no-sign-request"},
    {remedy::kOtherFilter, "to leave it out, give --against-exclude"},
    {remedy::kOverwrite, "use --force to replace it"},
    {remedy::kRecursive, "give -r to hash the files in it"},
    {remedy::kRestoreMissing, "to restore it, give --restore-missing"},
    {remedy::kResume, "mend or --exclude what failed, and add --resume"},
    {remedy::kList, "to check it against a list, give hopsum -c LIST --audit FOLDER"},
    {remedy::kScrubState, "--scrub-state keeps the record elsewhere"},
    {remedy::kSaveFolder, "--save-dir puts the saved bytes elsewhere"},
    {remedy::kSync, "to overwrite it all the same, give --sync"},
    {remedy::kTemporaryFolder, "--temp-dir moves it"},
    {remedy::kTensors, "if it lists tensors, give --tensors"},
    {remedy::kZeroTerminated, "give -z for lines that end in zero bytes, and only for those"},
};

}  // namespace

std::string with_advice(std::string_view message, std::string_view remedy) {
  std::string text(message);
  for (const auto& [name, advice] : kAdvice) {
    if (name == remedy) text.append("; ").append(advice);
  }
  return text;
}

}  // namespace hopsum::cli
