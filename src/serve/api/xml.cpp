#include "serve/api/xml.hpp"

#include <algorithm>
#include <charconv>
#include <pugixml.hpp>

#include "base/encoding.hpp"
#include "serve/base/fault.hpp"

namespace headrace::serve::api {
namespace {

Fault malformed(const std::string& why) { return {kMalformedXml, "The XML cannot be used: " + why}; }

/// pugixml ends a text at a zero and lets a long number wrap round to one, which would turn one key into another.
void check_characters(std::string_view document) {
  if (document.find('\0') != std::string_view::npos) throw malformed("it holds a zero byte, or is not UTF-8");
  for (size_t at = document.find("&#"); at != std::string_view::npos; at = document.find("&#", at + 2)) {
    const bool hex = document.substr(at + 2).starts_with('x');
    const char* end = document.data() + document.size();
    uint32_t point = 0;
    const auto [stop, error] = std::from_chars(document.data() + at + (hex ? 3 : 2), end, point, hex ? 16 : 10);
    if (error != std::errc::invalid_argument && stop != end && *stop == ';' && (point == 0 || point > 0x10ffff)) {
      throw malformed("it refers to a character that does not exist");
    }
  }
}

XmlElement convert(const pugi::xml_node& node, size_t depth) {
  if (depth > kMaxXmlDepth) throw malformed("it nests more than 8 deep");
  const std::string_view name = node.name();
  XmlElement element{.name = std::string(name.substr(name.find(':') + 1))};
  for (const pugi::xml_node& child : node.children()) {
    if (child.type() == pugi::node_element) {
      element.children.push_back(convert(child, depth + 1));
    } else {
      element.text += child.value();
    }
  }
  return element;
}

std::string_view entity_of(char c) {
  switch (c) {
    case '&': return "&amp;";
    case '<': return "&lt;";
    case '>': return "&gt;";
    case '"': return "&quot;";
    default: return "";
  }
}

}  // namespace

std::optional<std::string_view> XmlElement::text_of(std::string_view child) const {
  const auto found = std::ranges::find(children, child, &XmlElement::name);
  return found == children.end() ? std::nullopt : std::optional<std::string_view>(found->text);
}

XmlElement parse_xml(std::string_view document, std::string_view root) {
  if (static_cast<size_t>(std::ranges::count(document, '<')) > kMaxXmlTags) throw malformed("it has too many tags");
  check_characters(document);
  pugi::xml_document parsed;
  constexpr unsigned kOptions = pugi::parse_default | pugi::parse_doctype | pugi::parse_ws_pcdata;
  const auto outcome = parsed.load_buffer(document.data(), document.size(), kOptions, pugi::encoding_utf8);
  if (!outcome) throw malformed(outcome.description());
  if (parsed.find_child([](const pugi::xml_node& node) { return node.type() == pugi::node_doctype; })) {
    throw malformed("it has a DOCTYPE");
  }
  XmlElement element = convert(parsed.document_element(), 1);
  if (element.name != root) throw malformed("its root is not " + std::string(root));
  return element;
}

XmlWriter::XmlWriter(std::string_view root) : open_{root} {
  text_.append("<").append(root).append(root == "Error" ? ">" : " xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
}

XmlWriter& XmlWriter::open(std::string_view name) {
  text_.append("<").append(name).append(">");
  open_.push_back(name);
  return *this;
}

XmlWriter& XmlWriter::close() {
  text_.append("</").append(open_.back()).append(">");
  open_.pop_back();
  return *this;
}

XmlWriter& XmlWriter::text(std::string_view value) {
  while (!value.empty()) {
    const size_t size = first_character(value).size_bytes;
    const auto first = static_cast<unsigned char>(value[0]);
    if (size == 0 || first == 0) {
      text_ += "\uFFFD";
    } else if (first < ' ') {
      // As S3 does. Strict parsers refuse most of these, which is what encoding-type=url is for.
      text_.append("&#").append(std::to_string(first)).append(";");
    } else {
      const std::string_view entity = entity_of(value[0]);
      text_ += entity.empty() ? value.substr(0, size) : entity;
    }
    value.remove_prefix(std::max<size_t>(size, 1));
  }
  return *this;
}

std::string XmlWriter::finish() {
  while (!open_.empty()) close();
  return std::move(text_);
}

}  // namespace headrace::serve::api
