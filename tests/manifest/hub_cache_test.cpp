#include "helpers/manifest_jobs.h"

namespace hopsum::test {
namespace {

using ::testing::AllOf;

// A model with a file in git, a file in LFS, and a third that was never downloaded.
class HubCache : public ManifestJobTest {
 protected:
  std::string check_after(const std::string& change, const std::string& folder = "home/hub") {
    output_of(R"sh(rm -rf home; mkdir -p home/hub/{.locks,models--a--b/{blobs,refs,trees,snapshots/c0/sub,.no_exist/c0}}
      cd home/hub/models--a--b; printf c0 >refs/main; touch .no_exist/c0/absent.json
      git_name() { { printf 'blob %d\0' ${#1}; printf %s "$1"; } | sha1sum | cut -c-40; }
      add() { printf %s "$2" >blobs/$(git_name "$2"); ln -rs blobs/$(git_name "$2") snapshots/c0/$1; }
      index() { add sub/model.safetensors.index.json '{"weight_map": {"t": "weights", "u": "'$1'"}}'; }
      without_links() { cp -rL snapshots copy; rm -r snapshots blobs/*; mv copy snapshots; }
      small=$(git_name one) large=$(printf two | sha256sum | cut -c-64) tree=trees/c0.json
      add config.json one
      printf two >blobs/$large; ln -rs blobs/$large snapshots/c0/sub/weights
      echo '{"format_version": 1, "files": {"config.json": {"size": 3, "blob_id": "'$small'"},
        "sub/weights": {"size": 3, "blob_id": "'$small'", "lfs_sha256": "'$large'", "lfs_size": 3},
        "sub/other": {"size": 3, "blob_id": "'$small'"}}}' >$tree
      )sh" + change);
    return "\n" + told_by(check_manifests, {{folder}});  // so that "\nchanged" is told from "unchanged"
  }
};

TEST_F(HubCache, ChecksACacheARepositoryOrASnapshot) {
  for (const char* folder : {"home", "home/hub/", "home/hub/models--a--b", "home/hub/models--a--b/snapshots/c0/."}) {
    EXPECT_THAT(check_after("", folder), HasSubstr("files that were never downloaded: 1\n")) << folder;
    EXPECT_TRUE(totals_.ok);
    EXPECT_EQ(totals_.count(Status::kUnchanged), 2);
    EXPECT_THAT(check_after("printf bad >blobs/$large", folder), fails_and_tells("\nchanged: home/"));
  }
  check_after(
      "cp -a . ../datasets--c; cp -a . ../spaces--d--e; cp -a snapshots/c{0,1}; printf bad "
      ">../datasets--c/blobs/$small");
  EXPECT_EQ(totals_.count(Status::kUnchanged), 7);
  EXPECT_EQ(totals_.count(Status::kChanged), 1);
}

TEST_F(HubCache, SaysWhatItLookedForInAnyOtherFolder) {
  EXPECT_THAT(check_after("", "home/hub/.locks"), AllOf(fails_and_tells("bagit.txt"), HasSubstr("Hugging Face cache")));
}

TEST_F(HubCache, FindsDamageInEveryLayout) {
  const std::string shared_store =
      "s=blobs/00/$(printf %064d 0); mkdir -p ../blobs/00; mv blobs/$large ../$s; ln -s ../../$s blobs/$large";
  for (const std::string& layout :
       std::vector<std::string>{":", "rm -r trees", "without_links", shared_store, shared_store + "; rm $tree",
                                "sed -i s/$large/****/ $tree", "sed -i 's/: 1,/: 2,/' $tree",
                                "touch blobs/$large.incomplete snapshots/.DS_Store; mkdir -p ../models--none/refs"}) {
    const std::string told = check_after(layout);
    EXPECT_TRUE(totals_.ok) << layout << "\n" << told;
    EXPECT_EQ(totals_.count(Status::kUnchanged), 2);
    for (const std::string name : {"config.json", "sub/weights"}) {
      EXPECT_THAT(check_after(std::string(layout).append("; printf bad >snapshots/c0/").append(name)),
                  fails_and_tells("\nchanged: home/hub/models--a--b/snapshots/c0/" + name))
          << layout;
    }
  }
}

TEST_F(HubCache, FailsOnWhatItCannotProve) {
  const std::pair<const char*, const char*> cases[] = {
      {"rm blobs/$large", "sub/weights: it is a broken link to ../../../blobs/"},
      {"rm snapshots/c0/config.json; add config.json own", "\nchanged: "},
      {"without_links; rm $tree", "config.json: it cannot be checked"},
      {"rm $tree; mv blobs/$small blobs/etag; ln -sf ../../blobs/etag snapshots/c0/config.json",
       "it cannot be checked"},
      {"sed -i s/$small/$large/ $tree", "is not SHA-256 or git's SHA-1"},
      {"touch snapshots/c0/extra", "new: home/hub/models--a--b/snapshots/c0/extra"},
      {"ln -s ../../blobs snapshots/c0/folder", "it is not a regular file"},
      {"rm blobs/$small; mkfifo blobs/$small", "it is not a regular file"},
      {"truncate -s 50 $tree", "trees/c0.json: it is not the JSON of a list of files"},
      {R"(echo '{"format_version": 1, "files": {"a": 1}}' >$tree)", "not an object of objects"},
      {"ln -s gone snapshots/c1", "unreadable: home/hub/models--a--b/snapshots/c1"},
      {"ln -s gone ../models--moved", "models--moved: it is not a folder"},
      {"rm -r snapshots/c0/*", "no file was verified"},
      {"index ../../elsewhere", "its file must be in or below"}};
  for (const auto& [change, words] : cases) EXPECT_THAT(check_after(change), fails_and_tells(words)) << change;
}

TEST_F(HubCache, WantsEveryShardThatAnIndexNames) {
  EXPECT_THAT(check_after("index other"),
              AllOf(fails_and_tells("sub/other: model.safetensors.index.json names it"), Not(HasSubstr("never"))));
  EXPECT_THAT(check_after("index weights; add search.index.json '[1]'"), HasSubstr("checked by their blobs' names: 2"));
  EXPECT_TRUE(totals_.ok);
}

}  // namespace
}  // namespace hopsum::test
