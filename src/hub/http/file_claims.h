#pragma once

// What the headers of a reply say about the file that it serves or leads to.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "hub/http/http.h"

namespace deltafin::hub {

// A file as the hub listed it.
struct HubFile {
  std::string url;
  std::string name;  // Names the file in messages.
  std::string commit;
  std::string digest;
  uint64_t bytes = 0;
  // Gets the file's Xet hash from the repository's listing. Empty if that has none.
  std::function<std::string()> find_xet_hash;
};

// Where a reply stands in a chain of redirects.
struct Hop {
  bool is_on_endpoint = true;
  // An earlier redirect gave the file's digest, so this server's ETag may be of any kind.
  bool is_vouched_for = false;
};

// Describes the header, if any, that shows the reply to be about other bytes. A header that is
// absent, or of an unknown form, shows nothing.
std::optional<std::string> FindContradiction(const HttpReply& reply, const HubFile& file, Hop hop);
// Describes the header, if any, that shows the reply to be about another commit.
std::optional<std::string> FindOtherCommit(const HttpReply& reply, const std::string& commit);

// Whether a redirect gives the file's digest.
bool VouchesFor(const HttpReply& reply, const HubFile& file);

}  // namespace deltafin::hub
