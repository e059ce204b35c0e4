#include "dedup/corpus/output_folder.h"

#include "dedup/corpus/unfinished_output.h"
#include "helpers/support.h"

namespace hopsum::test {
namespace {

class FolderOfCopies : public ::testing::Test {
 protected:
  ~FolderOfCopies() override { umask(umask_); }

  void set_mode(const std::string& name, mode_t mode) const {
    std::filesystem::create_directories(scratch_.path(name));
    ASSERT_EQ(chmod(scratch_.path(name).c_str(), mode), 0);
  }

  std::string modes(std::initializer_list<const char*> names) const {
    std::ostringstream text;
    for (const char* name : names)
      text << std::oct << static_cast<int>(std::filesystem::status(scratch_.path(name)).permissions()) << ' ';
    return text.str();
  }

  // Each input's copy is named by its path less the first folder.
  std::unique_ptr<dedup::OutputFolder> copied(const std::string& folder, const std::vector<std::string>& inputs) const {
    std::vector<dedup::OutputFolder::Entry> entries;
    entries.reserve(inputs.size());
    for (const std::string& input : inputs)
      entries.push_back({scratch_.write(input, "x"), input.substr(input.find('/') + 1)});
    auto output = std::make_unique<dedup::OutputFolder>(scratch_.path(folder), entries);
    for (size_t entry = 0; entry < inputs.size(); ++entry) {
      output->open(entry);
      output->close(entry);
    }
    return output;
  }

  void copy(const std::string& folder, const std::vector<std::string>& inputs) const {
    dedup::commit_together(copied(folder, inputs).get(), {});
  }

  const mode_t umask_ = umask(022);
  const Scratch scratch_;
};

TEST_F(FolderOfCopies, HasNoFolderMoreOpenThanItsOriginal) {
  set_mode("in/unlisted=1", 0711);
  set_mode("in/group=1/open=1", 0755);
  set_mode("in/group=1", 0750);
  copy("out", {"in/a", "in/group=1/open=1/a", "in/open=1/a", "in/unlisted=1/a"});
  EXPECT_EQ(modes({"out", "out/group=1", "out/group=1/open=1", "out/open=1", "out/unlisted=1"}),
            "755 750 750 755 711 ");

  set_mode("private", 0700);
  copy("new/merged", {"in/open=1/a", "in/open=2/a", "private/open=1/b"});
  EXPECT_EQ(modes({"new/merged", "new/merged/open=1", "new/merged/open=2"}), "700 700 755 ");
}

TEST_F(FolderOfCopies, ShowsNoPrivatePartitionInAFolderThatWasThere) {
  set_mode("in", 0700);
  set_mode("empty", 0755);
  copy("empty", {"in/patient=Doe/a"});
  scratch_.write("used/other", "x");
  EXPECT_THAT([&] { copy("used", {"in/patient=Doe/a"}); }, fails_with("used/: it is more open than the original"));
  EXPECT_FALSE(std::filesystem::exists(scratch_.path("used/patient=Doe")));
  copy("used", {"in/a"});
  EXPECT_EQ(modes({"empty", "used", "used/a"}), "700 755 600 ");
}

TEST_F(FolderOfCopies, TakesBackEveryOutputIfOneCannotBeNamed) {
  {
    const std::unique_ptr<dedup::OutputFolder> folder = copied("out", {"in/a", "in/sub/b"});
    OutputFile first(scratch_.path("first"), false), second(scratch_.path("second"), false);
    scratch_.write("second", "someone else's");
    EXPECT_THAT(([&] { dedup::commit_together(folder.get(), {&first, &second}); }), fails_with("second: it exists"));
  }
  EXPECT_FALSE(std::filesystem::exists(scratch_.path("out")));
  EXPECT_FALSE(std::filesystem::exists(scratch_.path("first")));
  EXPECT_EQ(scratch_.read("second"), "someone else's");
}

TEST_F(FolderOfCopies, IsNotUndoneWhileItsRunIsAlive) {
  const std::unique_ptr<dedup::OutputFolder> folder = copied("out", {"in/a"});
  EXPECT_THAT([&] { dedup::undo_unfinished(scratch_.path("out"), {}); }, fails_with("another run"));
  const std::string file = scratch_.write("file", "x");
  const dedup::NamingRecord record(file, {{file, ""}});
  EXPECT_THAT([&] { dedup::undo_unfinished(std::nullopt, {file}); }, fails_with("another run"));
  EXPECT_EQ(scratch_.read("file"), "x");
}

}  // namespace
}  // namespace hopsum::test
