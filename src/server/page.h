#pragma once

#include <optional>
#include <string_view>

namespace deltafin::server {

struct PageFile {
  std::string_view content_type;
  std::string_view bytes;
};

// The web page's files, which are compiled in. index.html is at /, and the rest are under /page/.
std::optional<PageFile> FindPageFile(std::string_view path);

}  // namespace deltafin::server
