// Image files with their metadata, and data URLs.

#include "fuzz/targets.h"
#include "image/data_url.h"
#include "image/orientation.h"
#include "image/preprocess.h"

namespace deltafin::fuzz {

bool TryImage(std::string_view input) {
  // By themselves, since in a PNG they lie behind a checksum.
  image::ReadOrientation(input, input);
  if (input.starts_with("data:")) return Accepts([&] { image::ReadDataUrl(input); });

  ImageSize size;
  if (!Accepts([&] { size = image::MeasureImage(input, "it"); })) return false;
  DELTAFIN_ASSERT(image::ReadDataUrl(image::MakeDataUrl(input)) == input);
  if (size.width * size.height > 4096) return false;  // More pixels would only be slow.
  image::Bitmap image;
  if (!Accepts([&] { image = image::DecodeImage(input, "it"); })) return false;
  DELTAFIN_ASSERT(image.size == size && image.pixels.size() == image.row_bytes() * size.height);
  const image::PreprocessConfig config = {.patch_size = 2, .patch_limit = 16};
  DELTAFIN_ASSERT(image::Preprocess(std::move(image), config).grid == image::GridOf(size, config));
  return true;
}

}  // namespace deltafin::fuzz
