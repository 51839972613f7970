#include <webp/decode.h>
#include <webp/demux.h>

#include <new>

#include "base/error.h"
#include "image/codecs/byte_order.h"
#include "image/codecs/decoder.h"

namespace deltafin::image {
namespace {

class WebpDecoder final : public ImageDecoder {
 public:
  using ImageDecoder::ImageDecoder;
  ~WebpDecoder() override { WebPDemuxDelete(chunks_); }

  ImageHeader ReadHeader() override {
    constexpr size_t kRiffHeaderBytes = 8;
    if (bytes().size() - kRiffHeaderBytes < ReadLittleEndian(bytes().substr(4, 4))) FailTruncated();
    const WebPData file = {reinterpret_cast<const uint8_t*>(bytes().data()), bytes().size()};
    if (WebPGetFeatures(file.bytes, file.size, &features_) != VP8_STATUS_OK) {
      FailDamaged("its header is not valid");
    }
    RequireWithinLimits(size());
    chunks_ = WebPDemux(&file);
    if (chunks_ == nullptr) FailDamaged("its chunks are not valid");
    return {size(), ReadOrientation(FindChunk("EXIF"), FindChunk("XMP "))};
  }

  Bitmap ReadPixels() override {
    WebPIterator frame;
    if (WebPDemuxGetFrame(chunks_, 1, &frame) == 0) FailDamaged("it has no frame");
    const WebPData compressed = frame.fragment;
    const size_t left = frame.x_offset;
    const size_t top = frame.y_offset;
    const bool fits = left + frame.width <= size().width && top + frame.height <= size().height;
    WebPDemuxReleaseIterator(&frame);
    if (!fits) FailDamaged("its frame is larger than its canvas");

    const bool has_alpha = features_.has_alpha != 0;
    Bitmap image{.size = size(), .format = has_alpha ? PixelFormat::kRgba : PixelFormat::kRgb};
    // An animation's first frame may cover only part of the canvas. The rest stays clear.
    image.pixels.resize(image.size.height * image.row_bytes());
    const size_t start = top * image.row_bytes() + left * image.channels();

    WebPDecoderConfig config;
    const bool is_compatible = WebPInitDecoderConfig(&config) != 0;
    DELTAFIN_ASSERT(is_compatible);
    config.output.colorspace = has_alpha ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = {.rgba = image.pixels.data() + start,
                            .stride = static_cast<int>(image.row_bytes()),
                            .size = image.pixels.size() - start};
    const VP8StatusCode status = WebPDecode(compressed.bytes, compressed.size, &config);
    if (status == VP8_STATUS_OUT_OF_MEMORY) throw std::bad_alloc();
    if (status != VP8_STATUS_OK) FailDamaged("its pixels cannot be decoded");
    return image;
  }

 private:
  ImageSize size() const {
    return {static_cast<size_t>(features_.width), static_cast<size_t>(features_.height)};
  }

  // Returns the chunk of that type, or "" if there is none.
  std::string_view FindChunk(const char* type) const {
    WebPChunkIterator found;
    if (WebPDemuxGetChunk(chunks_, type, 1, &found) == 0) return {};
    const std::string_view data(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
    WebPDemuxReleaseChunkIterator(&found);
    return data;
  }

  WebPBitstreamFeatures features_ = {};
  WebPDemuxer* chunks_ = nullptr;
};

}  // namespace

std::unique_ptr<ImageDecoder> MakeWebpDecoder(std::string_view bytes, std::string_view name) {
  return std::make_unique<WebpDecoder>(bytes, name);
}

}  // namespace deltafin::image
