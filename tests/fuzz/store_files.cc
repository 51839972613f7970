// A store's manifest and its indexes.

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <optional>

#include "fuzz/targets.h"
#include "io/checksum/checksum.h"
#include "io/files/raw_values.h"
#include "store/layout/group_index.h"
#include "store/layout/item_reads.h"
#include "store/layout/manifest.h"
#include "tensor/coding/coded_expert.h"
#include "text/json/json_reader.h"

namespace deltafin::fuzz {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr std::string_view kIndexMagic = "deltafin index 1\n";

std::string SealManifest(std::string_view text) {
  if (!text::IsValidJson(text)) return std::string(text);  // That bounds the depth, too.
  try {
    Json json = Json::parse(text);
    for (Json& model : json.at("models"))
      model["checksum"] = fmt::format("{:016x}", io::Checksum(model.at("contents").dump()));
    return json.dump();
  } catch (const Json::exception&) {
    return std::string(text);
  }
}

// The last record keeps the checksum that it has, so that damaged tails are tried too.
std::string SealIndex(std::string bytes) {
  for (size_t start = kIndexMagic.size(); start + sizeof(uint32_t) <= bytes.size();) {
    const size_t end = start + sizeof(uint32_t) + io::ValueAt<uint32_t>(bytes, start);
    if (end + sizeof(uint64_t) < bytes.size()) Seal(bytes, start, end);
    start = end + sizeof(uint64_t);
  }
  return bytes;
}

store::Manifest ParseManifest(std::string_view text) {
  return store::ReadManifest(WriteScratch(store::kManifestName, text), ScratchFolder());
}

bool TryStoreJson(std::string_view text) {
  store::Manifest manifest;
  if (!Accepts([&] { manifest = ParseManifest(text); })) return false;
  for (const store::StoredModel& model : manifest.models) {
    for (const ModelFile& file : model.files)
      DELTAFIN_ASSERT(
          store::IsWithin((fs::path("/model") / file.name).lexically_normal(), "/model"));
  }
  const std::string written = store::FormatManifest(manifest, ScratchFolder());
  const store::Manifest again = ParseManifest(written);
  DELTAFIN_ASSERT(again.Layout() == manifest.Layout() &&
                  store::FormatManifest(again, ScratchFolder()) == written);
  return true;
}

void RequireReadsInBounds(const store::Item& item) {
  const StoredWeights weights = store::LocateExpertItem(item, {});
  const io::BlockRead& last = weights.reads.back();
  DELTAFIN_ASSERT(last.buffer_offset + last.from.bytes == weights.layout.bytes &&
                  weights.layout.coded_bytes >= LeastCodedBytes(item.scale_bytes) &&
                  item.signs_offset() <= item.payload_bytes());
}

bool TryIndex(std::string_view bytes) {
  std::optional<store::GroupIndex> index;
  std::vector<store::Item> items;
  if (!Accepts([&] {
        items = index.emplace(store::GroupIndex::Read(WriteScratch("idx", bytes))).Items();
      }))
    return false;
  DELTAFIN_ASSERT(index && bytes.starts_with(index->file_bytes()));
  for (const store::Item& item : items) {
    DELTAFIN_ASSERT(!item.is_present() || store::ExpectedRoom(item) <= item.room_bytes());
    if (item.is_present() && item.form == store::Item::Form::kCoded) RequireReadsInBounds(item);
  }
  const store::GroupIndex written(index->header(), items);
  DELTAFIN_ASSERT(store::GroupIndex(written.header(), written.Items()).file_bytes() ==
                  written.file_bytes());
  return true;
}

}  // namespace

bool TryManifest(std::string_view input) {
  if (input.starts_with(kIndexMagic)) return TryIndex(SealIndex(std::string(input)));
  return TryStoreJson(SealManifest(input));
}

}  // namespace deltafin::fuzz
