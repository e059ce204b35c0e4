#include "urls/open_end.h"

#include <aws/http/connection.h>
#include <aws/io/channel.h>

#include "urls/aws.h"

namespace hopsum::urls {
namespace {

// The library's calls for HTTP/1.1, and the same with ours for what is read.
struct TappedCalls {
  aws_channel_handler_vtable tapped;
  aws_channel_handler_vtable* plain;
};

aws_io_message* message_with(aws_channel* channel, std::string_view text) {
  aws_io_message* message =
      aws_channel_acquire_message_from_pool(channel, AWS_IO_MESSAGE_APPLICATION_DATA, text.size());
  aws_byte_buf_write_from_whole_cursor(&message->message_data, cursor_of(text));
  return message;
}

// Puts the header after the status line, and then steps aside.
int read_status_line(aws_channel_handler* handler, aws_channel_slot* slot, aws_io_message* message) {
  aws_channel_handler_vtable* const plain = reinterpret_cast<TappedCalls*>(handler->vtable)->plain;
  const std::string_view text = text_of(aws_byte_cursor_from_buf(&message->message_data));
  const size_t size = text.find('\n') + 1;
  if (size == 0) return plain->process_read_message(handler, slot, message);
  handler->vtable = plain;
  aws_io_message* const header = message_with(slot->channel, "Content-Length: " + std::string(kEndlessLength) + "\r\n");
  aws_io_message* const rest = message_with(slot->channel, text.substr(size));
  message->message_data.len = size;
  // A message that is refused stays its sender's. The header's bytes are new, so the slot must count them too.
  const int result = plain->process_read_message(handler, slot, message);
  if (result != 0 || aws_channel_slot_send_message(slot->adj_left, header, AWS_CHANNEL_DIR_READ) != 0)
    aws_mem_release(header->allocator, header);
  if (result != 0 || plain->process_read_message(handler, slot, rest) != 0) aws_mem_release(rest->allocator, rest);
  return result;
}

}  // namespace

void add_endless_length(aws_http_connection& connection) {
  aws_channel_slot* slot = aws_channel_get_first_slot(aws_http_connection_get_channel(&connection));
  while (slot->adj_right != nullptr) slot = slot->adj_right;
  static TappedCalls calls = [plain = slot->handler->vtable] {
    TappedCalls made{*plain, plain};
    made.tapped.process_read_message = read_status_line;
    return made;
  }();
  slot->handler->vtable = &calls.tapped;
}

}  // namespace hopsum::urls
