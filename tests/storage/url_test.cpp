// The rules about URLs, which are pure functions: nothing here connects anywhere.
#include "helpers/support.h"
#include "storage/url_rules.h"
#include "urls/aws_settings.h"
#include "urls/redirects.h"

namespace hopsum::test {
namespace {

std::string text_of(const Url& url) { return url.origin() + url.path_and_query(); }

TEST(Url, IsNormalizedOnTheWebAndExactInABucket) {
  EXPECT_EQ(text_of(Url::parse("HTTPS://me:pw@Host.example:443/a/./b/%2E./c d?x=é#part")),
            "https://host.example/a/c%20d?x=%C3%A9");
  EXPECT_EQ(text_of(Url::parse("http://[::1]:81?q")), "http://[::1]:81/?q");
  EXPECT_EQ(text_of(Url::parse("http://h/../a//b/..")), "http://h/a//");
  EXPECT_EQ(Url::parse("s3://b/../a//%41 ?#\n").path, "/../a//%41 ?#\n");
  for (const char* wrong : {"s3://", "s3://a b/k", "s3://../k", "s3://k:s@b/k", "http:///p", "http://h:0",
                            "http://h:65536", "http://h\r\nX: y/", "http://[::1/", "http://[::1]x/", "ftp://h/"})
    EXPECT_THROW(Url::parse(wrong), Error) << wrong;
  for (const char* local : {"./s3://b/k", "s3:/b", "ftp://h/f", "s3", ""}) EXPECT_FALSE(is_url(local)) << local;
}

TEST(Url, IsShownWithoutSecrets) {
  EXPECT_EQ(without_secrets("https://me:pw@h/f?download=1&Signature=s"), "https://h/f");
  EXPECT_EQ(without_secrets("https://h/f?0123abcd#token"), "https://h/f");
  EXPECT_EQ(without_secrets("https://h/a@b?download=true&versionId=3"), "https://h/a@b?download=true&versionId=3");
  for (const char* cut : {"https://me:p/w@h/f", "https://me:p#w@h/f", "https://me@home:p?w@h/f"}) {
    EXPECT_EQ(without_secrets(cut), "https://...");
    EXPECT_THAT([&] { Url::parse(cut); }, fails_with("in a password"));
  }
  EXPECT_EQ(without_secrets("s3://key:sec/ret@b/k"), "s3://...");
  EXPECT_EQ(without_secrets("http://[::1]:81/a@b"), "http://[::1]:81/a@b");
  EXPECT_EQ(without_secrets("http://h:81/a@b"), "http://h:81/a@b");
  EXPECT_EQ(without_secrets("s3://b/k?is=a#key"), "s3://b/k?is=a#key");
  EXPECT_EQ(without_secrets_in("a: http://h/f?sig=1: b http://h/g#2"), "a: http://h/f: b http://h/g#2");
}

TEST(UrlRules, LetAListNameOnlyWhatLiesUnderAGivenLocation) {
  UrlRules rules;
  for (const char* given : {"https://h.example/data/set", "s3://b/p/"}) rules.take(given);
  for (const char* under : {"https://h.example/data/set", "HTTPS://H.example:443/data/%73et/f",
                            "https://h.example/x/../data/set/a/../f", "s3://b/p/f", "s3://b/p/a/../f", "s3://b/p/a..b"})
    EXPECT_EQ(rules.resolve("list", under), under);
  for (const char* outside :
       {"http://h.example/data/set/f", "https://h.example:444/data/set/f", "https://h.example.org/data/set/f",
        "https://h.example@other.example/data/set/f", "https://h.example/data/set2/f",
        "https://h.example/data/set/../f", "https://h.example/data/set/%2e%2e/f", "https://h.example/data/set/..%2ff",
        "https://h.example/data/set/%252e%252e/f", "https://h.example/data/set/..\\f",
        "https://h.example/data/set/..;/f", "https://h.example/data%2Fset/f", "https://h.example/f?/data/set/",
        "s3://b/p", "s3://b/p2", "s3://b2/p/f", "s3://b/p/../f", "s3://b/p//../f", "s3://b//p/f"})
    EXPECT_THAT([&] { rules.resolve("list", outside); }, fails_with("not under a location")) << outside;
  EXPECT_THAT([&] { rules.target_of("https://h.example/data"); }, fails_with("not under a location"));
  EXPECT_EQ(rules.target_of("s3://b/p").path, "/p/");
  EXPECT_EQ(rules.resolve("list", "../any"), "../any");
}

TEST(UrlRules, StartARemoteListsNamesAtItsFolder) {
  UrlRules rules;
  const std::string list = rules.take("https://me:pw@h/a/b/SUMS?sig=1");
  EXPECT_EQ(list, "https://h/a/b/SUMS");
  EXPECT_EQ(rules.target_of(list).query, "sig=1");
  EXPECT_THAT([&] { rules.target_of("https://h/a/b/f"); }, fails_with("not under a location"));
  const Url beside = rules.target_of(rules.resolve(list, "./c/../f 1?#"));
  EXPECT_EQ(text_of(beside), "https://h/a/b/f%201%3F%23");
  EXPECT_EQ(beside.user, "me:pw");
  for (const char* outside : {"../f", "c/../../f", "../../../../f", "..", "..\\f", "%2e%2e/f", "https://h/a/b/f"})
    EXPECT_THAT([&] { rules.resolve(list, outside); }, fails_with("not under a location")) << outside;
  EXPECT_THAT([&] { rules.resolve(list, "/etc/passwd"); }, fails_with("local path"));
}

TEST(Redirect, KnowsPrivateAddresses) {
  for (const char* address : {"0.0.0.0", "10.1.2.3", "100.64.0.1", "127.8.0.1", "169.254.1.1", "172.16.0.0",
                              "172.31.255.255", "192.168.0.1", "255.255.255.255", "::", "::1", "fd00::1", "fe80::1",
                              "fe80::1%eth0", "::ffff:10.0.0.1", "64:ff9b::7f00:1", "2002:a00:1::1"})
    EXPECT_TRUE(urls::is_private_address(address)) << address;
  for (const char* address : {"100.128.0.1", "172.15.255.255", "172.32.0.0", "203.0.113.7", "2001:db8::1",
                              "::ffff:203.0.113.7", "64:ff9b::cb00:7107"})
    EXPECT_FALSE(urls::is_private_address(address)) << address;
}

TEST(Redirect, NeverLeadsToHttpOrFromPublicToPrivate) {
  const urls::Server open{false, {"203.0.113.7"}}, inside{false, {"10.0.0.1"}}, mixed{false, {"203.0.113.7", "::1"}},
      behind_proxy;
  for (const urls::Server& from : {open, mixed, behind_proxy}) {
    for (const urls::Server& to : {inside, mixed})
      EXPECT_THAT([&] { urls::check_redirect(from, to); }, fails_with("to a private one"));
    EXPECT_NO_THROW(urls::check_redirect(from, open));
  }
  for (const urls::Server& to : {open, inside, urls::Server{true}}) EXPECT_NO_THROW(urls::check_redirect(inside, to));
  EXPECT_THAT([&] { urls::check_redirect({true, open.addresses}, open); }, fails_with("https to http"));
}

TEST(Redirect, IsResolvedAgainstItsRequest) {
  const Url from = Url::parse("https://me:pw@h/a/b?old");
  for (const auto& [location, to] : {std::pair{"c?t=1:2", "https://h/a/c?t=1:2"},
                                     {"../c", "https://h/c"},
                                     {"/c", "https://h/c"},
                                     {"?new", "https://h/a/b?new"},
                                     {"//other/c", "https://other/c"},
                                     {"https://you@h:444", "https://h:444/"}}) {
    const Url next = urls::follow_redirect(from, location);
    EXPECT_EQ(text_of(next), to);
    EXPECT_EQ(next.user, next.origin() == from.origin() ? "me:pw" : "");
  }
}

TEST(AwsSettings, PutABucketInTheHostWhereThatSuits) {
  const auto located = [](const urls::AwsSettings& settings, const char* name, const char* region = "eu-west-1") {
    return text_of(settings.locate(Url::parse(name), region));
  };
  EXPECT_EQ(located({}, "s3://b/a b+/../c"), "https://b.s3.eu-west-1.amazonaws.com/a%20b%2B/../c");
  EXPECT_EQ(located({}, "s3://b", "cn-north-1"), "https://b.s3.cn-north-1.amazonaws.com.cn/");
  EXPECT_EQ(located({}, "s3://b.c/k"), "https://s3.eu-west-1.amazonaws.com/b.c/k");
  EXPECT_EQ(located({.endpoint = Url::parse("http://h:9/s3/")}, "s3://b/k"), "http://h:9/s3/b/k");
  EXPECT_EQ(located({.endpoint = Url::parse("https://h"), .addressing_style = "virtual"}, "s3://b/k"), "https://b.h/k");
}

}  // namespace
}  // namespace hopsum::test
