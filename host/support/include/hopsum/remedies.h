// What a caller could change to get past an Error. The programs turn these into advice about their own options.
#pragma once

namespace hopsum::remedy {

inline constexpr const char* kAccept = "accept";
inline constexpr const char* kAllowBacking = "allow_backing";
inline constexpr const char* kAllowUrl = "allow_url";
inline constexpr const char* kAssumeMounted = "assume_mounted";
inline constexpr const char* kAudit = "audit";
inline constexpr const char* kChangeList = "change_list";
inline constexpr const char* kCheckFirst = "check_first";
inline constexpr const char* kCheckMap = "check_map";
inline constexpr const char* kCustomization = "customization";
inline constexpr const char* kDropAbsent = "drop_absent";
inline constexpr const char* kExpect = "expect";
inline constexpr const char* kFilter = "filter";
inline constexpr const char* kFunction = "function";
inline constexpr const char* kHiddenName = "hidden_name";
inline constexpr const char* kHiddenOtherData = "hidden_other_data";
inline constexpr const char* kImageFormat = "image_format";
inline constexpr const char* kInto = "into";
inline constexpr const char* kKey = "key";
inline constexpr const char* kLength = "length";
inline constexpr const char* kLinks = "links";
inline constexpr const char* kList = "list";
inline constexpr const char* kMemory = "memory";
inline constexpr const char* kNoSignRequest = "no_sign_request";
inline constexpr const char* kOtherFilter = "other_filter";
inline constexpr const char* kOverwrite = "overwrite";
inline constexpr const char* kRecursive = "recursive";
inline constexpr const char* kRestoreMissing = "restore_missing";
inline constexpr const char* kResume = "resume";
inline constexpr const char* kSaveFolder = "save_folder";
inline constexpr const char* kScrubState = "scrub_state";
inline constexpr const char* kSync = "sync";
inline constexpr const char* kTemporaryFolder = "temporary_folder";
inline constexpr const char* kTensors = "tensors";
inline constexpr const char* kZeroTerminated = "zero_terminated";

}  // namespace hopsum::remedy
