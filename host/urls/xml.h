#pragma once

#include <functional>
#include <string>

struct aws_xml_node;

namespace hopsum::urls {

// An element of a document that is being parsed. Its text or its children may be asked for, once.
class XmlElement {
 public:
  using Visit = std::function<void(const XmlElement&)>;

  // Visits the root. Throws if the document is malformed.
  static void parse(std::string_view document, const Visit& visit);

  std::string_view name() const;
  std::string text() const;
  void for_each_child(const Visit& visit) const;

 private:
  struct Visitor;

  explicit XmlElement(aws_xml_node* node) : node_(node) {}

  aws_xml_node* node_;
};

}  // namespace hopsum::urls
