#pragma once

#include <optional>
#include <span>

#include "image/image.h"

namespace deltafin::image {

// Whether each entry is the grey of its own index. Pillow takes such an image for plain grey, and
// so mixes its values when it resizes.
bool IsGreyRamp(std::span<const Rgb> palette);

// Looks up a byte for each pixel. An index past the palette's end is black, as in Pillow and the
// browsers. With an empty palette, the indices are greys.
Bitmap ApplyPalette(ImageSize size, std::vector<uint8_t> indices, std::span<const Rgb> palette,
                    std::optional<uint8_t> transparent_index = std::nullopt);

}  // namespace deltafin::image
