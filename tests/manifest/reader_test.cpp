#include "manifest/reader.h"

#include "helpers/support.h"
#include "manifest/journal.h"
#include "support/text.h"

namespace hopsum::test {
namespace {

TEST(ManifestLine, IsReadAsPeopleWriteIt) {
  for (const char* line : {"0aff  a b", "0AFF *a b", "0aff a b", "0aff\ta b", "  0aff  a b\r", "\uFEFF0aff  a b",
                           "KT128 (a b) = 0aff", "kt128(a b)= 0AFF \r", "\\0aff  a b"}) {
    const std::optional<ManifestLine> parsed = parse_manifest_line(line, false);
    ASSERT_TRUE(parsed) << line;
    EXPECT_EQ(parsed->name, "a b") << line;
    EXPECT_EQ(parsed->digest, (Bytes{0x0A, 0xFF})) << line;
  }
  for (const char* line : {"", "  \r", "# a comment"}) EXPECT_FALSE(parse_manifest_line(line, false)) << line;
  EXPECT_EQ(parse_manifest_line("00  *star", false)->name, "*star");
  EXPECT_EQ(parse_manifest_line("00   lead", false)->name, " lead");
  EXPECT_EQ(parse_manifest_line("M14 (a) = b) = 00", false)->name, "a) = b");
  EXPECT_EQ(parse_manifest_line(R"(\00  a\\n\nb)", false)->name, "a\\n\nb");
  EXPECT_EQ(parse_manifest_line("00  a\\n\r", true)->name, "a\\n\r");
}

TEST(ManifestLine, IsRefusedWithItsCause) {
  const std::pair<const char*, const char*> cases[] = {{"0af  odd", "neither"},
                                                       {"0aff", "no name"},
                                                       {"0aff ", "no name"},
                                                       {"KT128 (a) = ", "hex digits"},
                                                       {"KT128 (a) = 0g", "hex digits"},
                                                       {R"(\00  a\x)", "escape"},
                                                       {"00  a\r00  b", "carriage return"}};
  for (const auto& [line, cause] : cases)
    EXPECT_THAT([&] { parse_manifest_line(line, false); }, fails_with(cause)) << line;
}

TEST(ManifestLine, SurvivesFuzzing) {
  std::mt19937_64 random(12);
  const std::string alphabet("0aF\\nr *()=#\t\r\xFF\0", 16);
  int accepted = 0;
  for (int trial = 0; trial < 50'000; ++trial) {
    std::string name(1 + random() % 8, ' ');
    for (char& letter : name) letter = random() % 9 == 0 ? '\n' : alphabet[random() % 15];
    std::string line = trial % 2 == 0 ? "\\ab  " + escape_name(name) : "\\KT128 (" + escape_name(name) + ") = ab";
    ASSERT_EQ(parse_manifest_line(line, false)->name, name);

    for (int edit = 0; edit < 2; ++edit) line.replace(random() % line.size(), random() % 3, 1, alphabet[random() % 16]);
    try {
      const std::optional<ManifestLine> parsed = parse_manifest_line(line, trial % 3 == 0);
      ASSERT_TRUE(!parsed || (!parsed->name.empty() && !parsed->digest.empty())) << line;
      ++accepted;
    } catch (const Error& error) {
      ASSERT_EQ(error.kind(), ErrorKind::kInvalidArgument);
    }
  }
  EXPECT_GT(accepted, 1000);
}

TEST(Journal, GivesBackOnlyWhatIsProvablyUnchangedAcrossSeveralRuns) {
  const Scratch scratch;
  const std::string path = scratch.path("sums");
  const Journal::Place a{1, scratch.write("a", "a")}, b{1, scratch.write("b", "b")}, c{2, scratch.write("c", "c")};
  const Journal::Place future{2, scratch.write("d", "d")};
  std::filesystem::last_write_time(future.path, std::filesystem::file_time_type::clock::now() + std::chrono::hours(1));
  usleep(30'000);
  const auto record = [&](Journal& journal, const Journal::Place& place) {
    journal.record(place, File::open(place.path)->version(), bytes_of(place.path));
    journal.flush();
  };
  const auto find = [](Journal& journal, const Journal::Place& place) {
    return journal.find(place, File::open(place.path)->version());
  };
  {
    WorkFile file(path, kJournalWork);
    Journal first(file, bytes_of("job"), false);
    for (const Journal::Place& place : {b, c, future}) record(first, place);
    EXPECT_THAT([&] { WorkFile(path, kJournalWork); }, fails_with("another run"));
  }
  scratch.overwrite("sums.hopsum-journal", std::filesystem::file_size(path + ".hopsum-journal"),
                    bytes_of("a torn record"));
  {
    WorkFile file(path, kJournalWork);
    Journal second(file, bytes_of("job"), true);
    record(second, a);
  }
  scratch.overwrite("c", 0, bytes_of("x"));
  WorkFile file(path, kJournalWork);
  {
    Journal third(file, bytes_of("job"), true);
    EXPECT_EQ(find(third, a).digest, copy_of(bytes_of(a.path)));
    EXPECT_EQ(find(third, b).digest, copy_of(bytes_of(b.path)));
    EXPECT_EQ(find(third, c).digest, std::nullopt);
    EXPECT_EQ(find(third, future).digest, std::nullopt);
  }
  Journal another(file, bytes_of("another job"), true);
  EXPECT_FALSE(find(another, a).was_recorded);
}

}  // namespace
}  // namespace hopsum::test
