#pragma once

#include "image/image.h"

namespace deltafin::image {

// Gives the bytes of Pillow's bicubic resize, which for fixed colours is nearest-neighbour. Width
// always goes first, as in Pillow 12.1. Neither side may grow. At most two copies of the pixels
// exist at a time.
Bitmap Shrink(Bitmap image, ImageSize size);

}  // namespace deltafin::image
