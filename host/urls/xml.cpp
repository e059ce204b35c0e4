#include "urls/xml.h"

#include <aws/common/xml_parser.h>

#include "urls/aws.h"
#include "urls/reply.h"

namespace hopsum::urls {

// Carries an exception past the library's frames.
struct XmlElement::Visitor {
  static int call(aws_xml_node* node, void* user_data) {
    Visitor& visitor = *static_cast<Visitor*>(user_data);
    try {
      visitor.visit(XmlElement(node));
      return AWS_OP_SUCCESS;
    } catch (...) {
      visitor.thrown = std::current_exception();
      return aws_raise_error(AWS_ERROR_INVALID_XML);
    }
  }

  void check(int result) const {
    if (thrown) std::rethrow_exception(thrown);
    if (result != AWS_OP_SUCCESS) throw bad_reply("its XML is malformed");
  }

  const Visit& visit;
  std::exception_ptr thrown = {};
};

void XmlElement::parse(std::string_view document, const Visit& visit) {
  Visitor visitor{visit};
  const aws_xml_parser_options options{cursor_of(document), 0, Visitor::call, &visitor};
  visitor.check(aws_xml_parse(aws_default_allocator(), &options));
}

std::string_view XmlElement::name() const { return text_of(aws_xml_node_get_name(node_)); }

std::string XmlElement::text() const {
  aws_byte_cursor escaped{};
  if (aws_xml_node_as_body(node_, &escaped) != AWS_OP_SUCCESS) throw bad_reply("its XML is malformed");
  std::string text(text_of(escaped));
  if (text.find('&') == std::string::npos) return text;
  aws_byte_buf plain{};
  aws_byte_buf_init(&plain, aws_default_allocator(), text.size());
  const int result = aws_byte_buf_append_unescaped_xml(aws_default_allocator(), escaped, &plain);
  text = text_of(aws_byte_cursor_from_buf(&plain));
  aws_byte_buf_clean_up(&plain);
  if (result != AWS_OP_SUCCESS) throw bad_reply("its XML is malformed");
  return text;
}

void XmlElement::for_each_child(const Visit& visit) const {
  Visitor visitor{visit};
  visitor.check(aws_xml_node_traverse(node_, Visitor::call, &visitor));
}

}  // namespace hopsum::urls
