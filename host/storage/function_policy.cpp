#include "storage/function_policy.h"

#include <algorithm>

#include "hopsum/hopmac.h"
#include "storage/daemons.h"
#include "support/ascii.h"

namespace hopsum {
namespace {

bool is_hopmac(std::string_view tag) { return to_lower(tag).starts_with("hopmac-"); }

// A common function that hopsum lacks, whose digests have this size; or null.
const char* lacking_function_with(size_t digest_size) {
  constexpr std::pair<size_t, const char*> kLacking[] = {{16, "MD4"},    {20, "RIPEMD-160"}, {28, "SHA-224"},
                                                         {32, "BLAKE3"}, {48, "SHA-384"},    {64, "BLAKE2b"}};
  const auto* found = std::ranges::find(kLacking, digest_size, [](const auto& row) { return row.first; });
  return found != std::end(kLacking) ? found->second : nullptr;
}

}  // namespace

Parameters FunctionChoice::parameters() const {
  const Algorithm chosen = algorithm.value_or(kKt128);
  if (customization && !chosen.is_tree()) throw RequestError(std::string(chosen.tag) + " takes no customization");
  return {chosen, length.value_or(chosen.default_length), customization.value_or(Bytes()), domain};
}

std::shared_ptr<const HashFunction> function_of(const FunctionChoice& choice, Session& session,
                                                std::span<const Algorithm> more) {
  if (choice.algorithm == kKoala && !choice.key)
    throw RequestError("Koala needs a key, since it is no collision-resistant hash", remedy::kKey);
  if (choice.algorithm == kKoala && session.daemons() != nullptr)
    throw RequestError("Koala runs only on this process's CPU, since the key never leaves it");
  if (choice.algorithm && choice.algorithm->construction == Construction::kSeveral)
    throw RequestError("this job takes one function");
  if (!more.empty() && (choice.key || choice.length || choice.customization || choice.domain))
    throw RequestError("several functions at once take no key, length, customization or domain byte");
  std::shared_ptr<const HashFunction> function;
  try {
    std::vector<Algorithm> all(more.begin(), more.end());
    all.push_back(choice.algorithm.value_or(kKt128));
    function = std::make_shared<const HashFunction>(more.empty() ? choice.parameters() : Parameters{several_of(all)},
                                                    choice.key);
  } catch (const Error& error) {
    throw RequestError(error.what());
  }
  if (session.options().backend == Backend::kGpu && !function->parameters().algorithm.runs_on_gpus())
    throw RequestError(function->tag() + " runs only on the CPU");
  if (session.daemons() != nullptr) session.daemons()->check(*function->unkeyed());
  return function;
}

const Algorithm* find_tagged_algorithm(std::string_view tag) {
  // OpenSSL also has names such as RSA-SHA256 for the plain functions.
  const bool has_prefix = is_hopmac(tag) || to_lower(tag).starts_with("rsa-");
  return find_algorithm(has_prefix ? tag.substr(tag.find('-') + 1) : tag);
}

const Algorithm& algorithm_of_tag(std::string_view tag) {
  const Algorithm* algorithm = find_tagged_algorithm(tag);
  if (algorithm == nullptr)
    refuse("it is tagged " + std::string(tag.substr(0, 40)) + ", which hopsum does not compute");
  return *algorithm;
}

void check_digest_size(size_t size, const Algorithm& algorithm, std::optional<uint64_t> least, bool is_tagged) {
  const uint64_t wanted = least.value_or(algorithm.default_length);
  if (algorithm.has_fixed_length() ? size == wanted : size >= wanted) return;
  const std::string fault = "its digest has " + std::to_string(size) + " bytes where " + std::to_string(wanted) +
                            " are expected of " + std::string(algorithm.tag);
  if (size == 28 && !is_tagged) refuse(fault + ": it looks like SHA-224, which hopsum does not compute");
  refuse(fault, algorithm.has_fixed_length() ? "" : remedy::kLength);
}

std::vector<Algorithm> algorithms_that_fit(size_t digest_size, std::string_view list_name) {
  std::vector<Algorithm> fitting;
  for (const Algorithm& algorithm : kAlgorithms) {
    const bool fits =
        algorithm == kKt128 ? digest_size >= algorithm.default_length : digest_size == algorithm.default_length;
    if (fits && algorithm != kKoala) fitting.push_back(algorithm);
  }
  const auto squeezed = [](std::string_view name) { return replace_all(to_lower(name), {{"-", ""}, {"_", ""}}); };
  const std::string name = squeezed(list_name.substr(list_name.rfind('/') + 1));
  std::ranges::stable_partition(
      fitting, [&](const Algorithm& each) { return name.find(squeezed(each.name)) != std::string::npos; });
  return fitting;
}

Error other_function_error(const std::string& what, size_t digest_size) {
  const char* lacking = lacking_function_with(digest_size);
  return {ErrorKind::kIo,
          what + ": either the files differ, or the digests are of another function" +
              (lacking != nullptr ? std::string(", such as ") + lacking + ", which hopsum lacks" : ""),
          remedy::kFunction};
}

std::vector<Algorithm> CheckPolicy::candidates_for(size_t digest_size, std::string_view list_name) const {
  std::vector<Algorithm> fitting =
      is_plain() && !choice_.algorithm ? algorithms_that_fit(digest_size, list_name) : std::vector<Algorithm>();
  return fitting.empty() ? std::vector{asked_->parameters().algorithm} : fitting;
}

std::shared_ptr<const HashFunction> CheckPolicy::function_for(const std::string& tag, size_t digest_size) {
  const Parameters& asked = asked_->parameters();
  const Algorithm* algorithm = tag.empty() ? &untagged_ : &asked.algorithm;
  if (!tag.empty()) {
    const Algorithm& tagged = algorithm_of_tag(tag);
    if (is_hopmac(tag) && !choice_.key) refuse("it is keyed, and needs the key", remedy::kKey);
    const bool may_choose = choice_.key ? tagged.has_hopmac : is_plain() || !tagged.has_fixed_length();
    if (!choice_.algorithm && may_choose) algorithm = &tagged;
    if (tagged != *algorithm && !choice_.key)
      refuse("it is tagged " + tag + ", but " + std::string(asked.algorithm.name) + " was asked for");
  }
  check_digest_size(digest_size, *algorithm, choice_.length, !tag.empty());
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
