#include "urls/object.h"

#include <aws/common/date_time.h>

#include <algorithm>

#include "hopsum/hasher.h"
#include "support/records.h"

namespace hopsum::urls {
namespace {

// As the change time of a version with no entity tag. It is never settled, and is not that of Version::untrusted.
constexpr int64_t kNoEntityTag = INT64_MAX - 1;

constexpr int64_t kNanoseconds = 1'000'000'000;

// From a server that ignores Range, up to this much is kept rather than asked for again.
constexpr size_t kMaxKeptBody = size_t{512} << 10;

uint64_t number_for(std::string_view text) { return Unpacker{hash(bytes_of(text))}.number<uint64_t>(); }

Headers::value_type range_header(uint64_t begin, uint64_t end) {
  return {"Range", "bytes=" + std::to_string(begin) + '-' + std::to_string(end - 1)};
}

// Some servers send a part under the status of the whole.
void check_is_whole(const Head& head) {
  if (head.header("content-range").empty()) return;
  if (const ContentRange range = head.range(); range.begin > 0 || range.end != range.total)
    throw bad_reply("its status is that of a whole file, and its Content-Range is not");
}

void take_first_range(Reply& reply, size_t ahead, Object& object) {
  const ContentRange range = reply.head.range();
  if (range.begin != 0 || range.end > ahead) throw bad_reply("it has another range than was asked for");
  object.start = reply.read_up_to(range.end);
  if (object.start.size() < range.end) throw Transient("the reply was cut short");
  reply.expect_end();
  object.size = range.total;
  object.has_ranges = range.total && !object.entity_tag.empty();
}

void take_whole_if_small(Reply& reply, size_t ahead, Object& object) {
  check_is_whole(reply.head);
  object.size = reply.head.length();
  if (object.size ? *object.size > kMaxKeptBody : !reply.head.is_chunked()) return;
  object.start = reply.read_up_to(kMaxKeptBody + 1);
  // Just what was asked for may be a range that does not say so.
  const bool is_whole = object.start.size() <= kMaxKeptBody && (ahead == 0 || object.start.size() != ahead);
  object.size = is_whole ? std::optional(object.start.size()) : std::nullopt;
}

}  // namespace

// The entity tag also gives the fraction of the second, since an object can be written twice within one.
Version version_of(const Url& url, std::string_view entity_tag, uint64_t size, int64_t modified_seconds) {
  static const int64_t kThisRun = file_clock_ns() | 1;
  Version::Stamp stamp{number_for(url.origin()), number_for(url.origin() + url.path_and_query()), size, kThisRun,
                       kNoEntityTag};
  if (entity_tag.size() > 2 && entity_tag.starts_with('"') && entity_tag.ends_with('"'))
    entity_tag = entity_tag.substr(1, entity_tag.size() - 2);
  if (entity_tag.empty()) return Version(stamp);
  const auto tag = static_cast<int64_t>(number_for(entity_tag) >> 2);
  stamp.modified_ns =
      std::clamp<int64_t>(modified_seconds, 0, INT64_MAX / kNanoseconds - 1) * kNanoseconds + (tag % kNanoseconds | 1);
  stamp.changed_ns = -tag;
  return Version(stamp);
}

Version version_of(const Url& url, const Head& head, uint64_t size) {
  return version_of(url, head.strong_entity_tag(), size, seconds_of(head.header("last-modified")));
}

bool may_be_same_content(const Version& one, const Version& other) {
  const int64_t tag = one.stamp().changed_ns, other_tag = other.stamp().changed_ns;
  return tag >= 0 || other_tag >= 0 || (tag == other_tag && one.size() == other.size());
}

int64_t seconds_of(std::string_view date) {
  aws_date_time time{};
  const aws_byte_cursor text = cursor_of(date);
  return !date.empty() && aws_date_time_init_from_str_cursor(&time, &text, AWS_DATE_FORMAT_AUTO_DETECT) == 0
             ? time.timestamp
             : 0;
}

Object Object::open(std::shared_ptr<Client> client, const Url& url, size_t ahead) {
  Object object;
  const auto send_first = [&] {
    if (ahead > 0) {
      if (Reply reply = client->send({url, {range_header(0, ahead)}}); reply.head.status != 416) return reply;
    }
    return client->send({url});  // an empty object has no range
  };
  client->retry({url}, [&] {
    Reply reply = send_first();
    const Head& head = reply.head;
    if (head.status != 200 && head.status != 206) throw error_of(head);
    object = {.client = client,
              .url = url,
              .entity_tag = head.strong_entity_tag(),
              .content_encoding = head.header("content-encoding")};
    (head.status == 206 ? take_first_range : take_whole_if_small)(reply, ahead, object);
    object.version = version_of(url, head, object.size.value_or(0));
    if (reply.request.redirected_by && !url.is_in_bucket()) object.found_at = reply.request;
  });
  return object;
}

Reply Object::ask_again(Request request, std::optional<ContentRange> range) const {
  if (range) request.headers = {range_header(range->begin, range->end), {"If-Match", entity_tag}};
  const auto send = [&] {
    if (found_at) {
      Request direct = request;
      direct.url = found_at->url;
      direct.redirected_by = found_at->redirected_by;
      // A signed address expires, and the first one then leads to another.
      if (Reply reply = client->send(direct); reply.head.status < 400 || reply.head.status == 412) return reply;
    }
    return client->send(request);
  };
  Reply reply = send();
  const Head& head = reply.head;
  if (head.status == 404 || head.status == 416) throw file_changed();
  if (head.status != 200 && (head.status != 206 || !range)) throw error_of(head);
  // A server may ignore If-Match.
  if (!entity_tag.empty() && head.strong_entity_tag() != entity_tag) throw file_changed();
  if (head.header("content-encoding") != content_encoding) throw bad_reply("its Content-Encoding has changed");
  if (head.status == 200) check_is_whole(head);
  const std::optional<ContentRange> sent = head.status == 206 ? std::optional(head.range()) : std::nullopt;
  if (const std::optional<uint64_t> total = sent ? sent->total : head.length(); size && total && total != size)
    throw file_changed();
  if (sent && (sent->begin != range->begin || sent->end > range->end))
    throw bad_reply("it has another range than was asked for");
  return reply;
}

}  // namespace hopsum::urls
