#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/image_size.h"
#include "base/token.h"

namespace deltafin {

// An image, and the rows of a prompt that it fills. Their tokens are all the model's placeholder.
struct PromptImage {
  size_t position = 0;
  size_t rows = 0;
  ImageSize size;
  std::string name;                         // For messages.
  std::shared_ptr<const std::string> file;  // Not yet decoded.
  std::string digest;                       // Covers every input of the rows but the weights.
  std::string path;                         // The JSON path in the request, if any.

  std::string NameInErrors() const { return path.empty() ? name : "`" + path + "`: " + name; }
  size_t end() const { return position + rows; }
};

// What a sequence's state depends on.
struct SequenceInput {
  std::span<const TokenId> tokens;
  std::span<const PromptImage> images;  // In order. Some may lie beyond the tokens.
  std::string_view scope;               // Changes no value, but keeps saved prefixes apart.

  SequenceInput First(size_t length) const { return {tokens.first(length), images, scope}; }
};

}  // namespace deltafin
