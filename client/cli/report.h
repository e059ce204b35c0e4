// The lines that hopsum prints.
#pragma once

#include "cli/options.h"
#include "dataset/inventory.h"
#include "dataset/map_update.h"

namespace hopsum::cli {

// In the form that the options ask for. The output is drawn as it is printed, so any length will do.
void print_digest(const Options& options, Console& console, const HashFunction& function, const std::string& name,
                  const HashOutput& digest, const UpdatedDigest* reuse = nullptr);

// Says why a walk found nothing to hash.
struct EmptyWalk {
  bool has_found = false, has_filtered = false, has_skipped = false;

  void note(const Options& options, const WalkEntry& entry);
  std::string why() const;
};

// An input that has no digest. The run will fail.
void print_failure(const Options& options, Console& console, const std::string& name, const std::string& why);

void note_skipped(Console& console, const std::string& path, const std::string& what);
void note_resumed(Console& console, const std::string& name, uint64_t offset, const std::string& why_over);

// The end of a message about a list in which nothing matches.
std::string other_function_hint(size_t digest_size);

enum class Verdict { kOk, kMismatch, kUnreadable };

// Anything but kOk fails the run.
void print_verdict(const Options& options, Console& console, const std::string& name, Verdict verdict,
                   const std::string& why = "");
// For a digest that rests on a map. Without `matches` it goes to standard error, beside the digest.
void print_reuse(const Options& options, Console& console, const std::string& name, const UpdatedDigest& reuse,
                 std::optional<bool> matches);
void print_comparison(const Options& options, Console& console, const Comparison& comparison, size_t digest_size);
void print_damage(const Options& options, Console& console, const std::string& name, const Damage& damage,
                  std::optional<bool> proven);

}  // namespace hopsum::cli
