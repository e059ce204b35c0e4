#include "storage/function_policy.h"

#include "hopsum/hopmac.h"
#include "storage/daemons.h"
#include "support/ascii.h"

namespace hopsum {
namespace {

bool is_hopmac(std::string_view tag) { return to_lower(tag).starts_with("hopmac-"); }

// The common functions that hopsum does not compute whose digests have this size, or null.
const char* other_functions_with(size_t digest_size) {
  constexpr std::pair<size_t, const char*> kOthers[] = {{16, "MD5"},     {20, "SHA-1"},
                                                        {28, "SHA-224"}, {32, "SHA-256 or BLAKE3"},
                                                        {48, "SHA-384"}, {64, "SHA-512 or BLAKE2b"}};
  for (const auto& [size, names] : kOthers) {
    if (size == digest_size) return names;
  }
  return nullptr;
}

}  // namespace

Parameters FunctionChoice::parameters() const {
  const Algorithm chosen = algorithm.value_or(kKt128);
  if (customization && !chosen.is_tree()) throw RequestError(std::string(chosen.tag) + " takes no customization");
  return {chosen, length.value_or(chosen.default_length), customization.value_or(Bytes()), domain};
}

std::shared_ptr<const HashFunction> function_of(const FunctionChoice& choice, Session& session) {
  if (choice.algorithm == kKoala && !choice.key)
    throw RequestError("Koala needs a key, since it is no collision-resistant hash", remedy::kKey);
  if (choice.algorithm == kKoala && (session.daemons() != nullptr || session.options().backend == Backend::kGpu))
    throw RequestError("Koala runs only on this process's CPU, since the key never leaves it");
  std::shared_ptr<const HashFunction> function;
  try {
    function = std::make_shared<const HashFunction>(choice.parameters(), choice.key);
  } catch (const Error& error) {
    throw RequestError(error.what());
  }
  if (session.daemons() != nullptr) session.daemons()->check(*function->unkeyed());
  return function;
}

bool is_sha256(std::string_view name) {
  const std::string lower = to_lower(name);
  return lower == "sha256" || lower == "sha-256" || lower == "sha2-256";
}

const Algorithm& algorithm_of_tag(std::string_view tag) {
  if (is_sha256(tag)) refuse("it is tagged " + std::string(tag) + ", which must be asked for", remedy::kSha256);
  const Algorithm* algorithm = find_algorithm(is_hopmac(tag) ? tag.substr(tag.find('-') + 1) : tag);
  if (algorithm == nullptr)
    refuse("it is tagged " + std::string(tag.substr(0, 40)) + ", which hopsum does not compute");
  return *algorithm;
}

void check_digest_size(size_t size, uint64_t least, bool is_tagged) {
  if (size >= least) return;
  const std::string fault =
      "its digest has " + std::to_string(size) + " bytes where " + std::to_string(least) + " are expected";
  if (const char* other = other_functions_with(size); other != nullptr && !is_tagged && size != 32)
    refuse(fault + ": it looks like " + other + ", which hopsum does not compute");
  refuse(fault, remedy::kLength);
}

Error other_function_error(const std::string& what, size_t digest_size) {
  const char* likely = other_functions_with(digest_size);
  return {ErrorKind::kIo,
          what + ", so the list may be for another function, key or customization" +
              (likely != nullptr ? std::string(", most likely ") + likely : ""),
          remedy::kFunction};
}

std::shared_ptr<const HashFunction> CheckPolicy::function_for(const std::string& tag, size_t digest_size) {
  const Parameters& asked = asked_->parameters();
  const Algorithm* algorithm = &asked.algorithm;
  if (!tag.empty()) {
    const Algorithm& tagged = algorithm_of_tag(tag);
    if (is_hopmac(tag) && !choice_.key) refuse("it is keyed, and needs the key", remedy::kKey);
    if (!choice_.algorithm && (!choice_.key || tagged.has_hopmac)) algorithm = &tagged;
    if (tagged != *algorithm && !choice_.key)
      refuse("it is tagged " + tag + ", but " + std::string(asked.algorithm.name) + " was asked for");
  }
  check_digest_size(digest_size, choice_.length.value_or(algorithm->default_length), !tag.empty());
  if (!last_ || last_->parameters().algorithm != *algorithm || last_->parameters().length != digest_size) {
    last_ = std::make_shared<const HashFunction>(Parameters{*algorithm, digest_size, asked.customization, asked.domain},
                                                 choice_.key);
  }
  return last_;
}

std::shared_ptr<const HashFunction> CheckPolicy::function_to_give(const std::optional<Bytes>& expected) {
  try {
    return expected ? function_for("", expected->size()) : asked_;
  } catch (const Error& error) {
    throw RequestError(std::string("the expected value: ") + error.what(), error.remedy());
  }
}

bool matches(const HashOutput& found, ByteView expected) {
  return equal_in_constant_time(found.first(expected.size()), expected);
}

}  // namespace hopsum
