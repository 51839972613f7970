#pragma once

#include <string_view>

#include "image/image.h"

namespace deltafin::image {

// How to show stored pixels upright: mirror them, and then swap their axes.
struct Orientation {
  bool mirrors_x = false;
  bool mirrors_y = false;
  bool swaps_axes = false;

  bool operator==(const Orientation&) const = default;
};

// Reads the orientation from a file's EXIF block or, failing that, its XMP. Either may be empty.
// Damaged metadata counts as absent, since the picture is still good.
Orientation ReadOrientation(std::string_view exif, std::string_view xmp);

ImageSize UprightSize(ImageSize stored, Orientation orientation);
Bitmap TurnUpright(Bitmap stored, Orientation orientation);

}  // namespace deltafin::image
