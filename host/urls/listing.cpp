#include "urls/listing.h"

#include <algorithm>

#include "support/ascii.h"
#include "urls/object.h"
#include "urls/xml.h"

namespace hopsum::urls {
namespace {

// A thousand keys of the greatest length, all escaped, take less than a quarter of this.
constexpr size_t kMaxPageSize = size_t{16} << 20;

ListedObject parse_listed(const XmlElement& contents) {
  ListedObject object;
  std::optional<uint64_t> size;
  contents.for_each_child([&](const XmlElement& field) {
    if (field.name() == "Key") object.key = field.text();
    if (field.name() == "ETag") object.entity_tag = replace_all(field.text(), {{"\"", ""}});
    if (field.name() == "Size") size = parse_unsigned(field.text());
    if (field.name() == "LastModified") object.modified_seconds = seconds_of(field.text());
  });
  if (object.key.empty() || !size) throw bad_reply("it lists an object with no key or no size");
  object.size = *size;
  return object;
}

ListingPage parse_page(std::string_view document) {
  if (!trim_end(document).ends_with("</ListBucketResult>")) {
    if (document.find("<ListBucketResult") != std::string_view::npos) throw Transient("the listing was cut short");
    throw bad_reply("it is no listing of a bucket");
  }
  ListingPage page;
  std::string is_truncated, encoding;
  XmlElement::parse(document, [&](const XmlElement& root) {
    root.for_each_child([&](const XmlElement& field) {
      if (field.name() == "Contents") page.objects.push_back(parse_listed(field));
      if (field.name() == "IsTruncated") is_truncated = field.text();
      if (field.name() == "NextContinuationToken") page.next_token = field.text();
      if (field.name() == "EncodingType") encoding = field.text();
    });
  });
  if (is_truncated == "false") {
    page.next_token.clear();
  } else if (page.next_token.empty()) {
    throw bad_reply("its listing neither ends nor says how to go on");
  }
  // A store that does not know the option sends the keys as they are.
  for (ListedObject& object : page.objects) {
    if (encoding == "url") object.key = percent_decoded(replace_all(object.key, {{"+", " "}}));
  }
  std::ranges::sort(page.objects, {}, &ListedObject::key);
  return page;
}

}  // namespace

ListingPage list_page(Client& client, const ListingRequest& request) {
  const std::string prefix = request.folder.path.substr(1);
  Request get{.url = {"s3", "", request.folder.host}, .stop = request.stop};
  std::string& query = get.url.query = "encoding-type=url&list-type=2&prefix=" + percent_encoded(prefix);
  if (!request.token.empty()) query += "&continuation-token=" + percent_encoded(request.token);
  if (!request.start_after.empty()) query += "&start-after=" + percent_encoded(request.start_after);
  if (request.wants_only_one) query += "&max-keys=1";
  ListingPage page;
  client.retry(get, [&] {
    Reply reply = client.send(get);
    if (reply.head.status != 200) throw error_of(reply.head);
    const Bytes document = reply.read_up_to(kMaxPageSize);
    if (document.size() == kMaxPageSize) throw bad_reply("a page of its listing is over 16 MiB");
    page = parse_page(chars_of(document));
  });
  if (!page.next_token.empty() && page.next_token == request.token) throw bad_reply("its listing does not advance");
  if (!std::ranges::all_of(page.objects, [&](const ListedObject& object) { return object.key.starts_with(prefix); }))
    throw bad_reply("it lists a key outside the prefix");
  return page;
}

bool has_objects_under(Client& client, const Url& folder) {
  for (ListingRequest request{.folder = folder, .wants_only_one = true};;) {
    ListingPage page = list_page(client, request);
    if (!page.objects.empty() || page.next_token.empty()) return !page.objects.empty();
    request.token = std::move(page.next_token);
  }
}

}  // namespace hopsum::urls
