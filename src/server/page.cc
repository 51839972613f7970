#include "server/page.h"

#include <map>

namespace deltafin::server {
namespace {

std::string_view ContentType(std::string_view name) {
  if (name.ends_with(".html")) return "text/html; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  return name.ends_with(".js") ? "text/javascript; charset=utf-8" : "image/svg+xml";
}

}  // namespace

std::optional<PageFile> FindPageFile(std::string_view path) {
  using namespace std::string_view_literals;
  static const std::map<std::string_view, std::string_view> files = {
#include "server/page_files.inc"
  };
  constexpr std::string_view kFolder = "/page/";
  if (path != "/" && !path.starts_with(kFolder)) return std::nullopt;
  const auto file = files.find(path == "/" ? "index.html" : path.substr(kFolder.size()));
  if (file == files.end()) return std::nullopt;
  return PageFile{ContentType(file->first), file->second};
}

}  // namespace deltafin::server
