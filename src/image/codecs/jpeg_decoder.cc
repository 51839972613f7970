#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <new>

// libjpeg's headers need <cstdio>, and this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "base/fail.h"
#include "image/codecs/byte_order.h"
#include "image/codecs/decoder.h"

namespace deltafin::image {
namespace {

using namespace std::string_view_literals;

// A scan of a few bytes can cost a pass over the whole image. Encoders write about ten.
constexpr int kMaxScans = 100;

class JpegDecoder final : public ImageDecoder {
 public:
  using ImageDecoder::ImageDecoder;
  ~JpegDecoder() override { jpeg_destroy_decompress(&jpeg_); }

  ImageHeader ReadHeader() override {
    jpeg_.client_data = this;
    jpeg_.err = jpeg_std_error(&errors_);
    errors_.error_exit = Stop;
    errors_.emit_message = OnMessage;
    Guard([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_mem_src(&jpeg_, reinterpret_cast<const uint8_t*>(bytes().data()), bytes().size());
      jpeg_set_marker_processor(&jpeg_, JPEG_APP0 + 1, NoteMetadata);
      jpeg_read_header(&jpeg_, TRUE);
    });
    RequireWithinLimits(size());
    if (jpeg_.data_precision != 8 || jpeg_.out_color_space == JCS_UNKNOWN) FailRareKind();
    return {size(), ReadOrientation(exif_, xmp_)};
  }

  Bitmap ReadPixels() override {
    progress_.progress_monitor = LimitScans;
    jpeg_.progress = &progress_;
    Guard([&] { jpeg_start_decompress(&jpeg_); });

    Bitmap image{.size = size()};
    if (jpeg_.out_color_space == JCS_GRAYSCALE) image.format = PixelFormat::kGrey;
    if (jpeg_.out_color_space == JCS_CMYK) image.format = PixelFormat::kCmyk;
    DELTAFIN_ASSERT(static_cast<size_t>(jpeg_.output_components) == image.channels());
    image.pixels.resize(image.size.height * image.row_bytes());
    // Nothing after the last row is read, since cameras append all sorts of things.
    Guard([&] {
      while (jpeg_.output_scanline < jpeg_.output_height) {
        JSAMPROW row = &image.pixels[jpeg_.output_scanline * image.row_bytes()];
        jpeg_read_scanlines(&jpeg_, &row, 1);
      }
    });
    if (image.format == PixelFormat::kCmyk) {
      // Photoshop stores inks inverted, and other programs have followed it.
      for (uint8_t& ink : image.pixels) ink = 255 - ink;
    }
    return image;
  }

 private:
  // libjpeg fails by jumping back here, so `calls` must hold nothing that has a destructor.
  template <typename Calls>
  void Guard(const Calls& calls) {
    if (setjmp(on_error_) != 0) ExplainFailure();
    calls();
  }

  [[noreturn]] static void Stop(j_common_ptr jpeg) {
    std::longjmp(static_cast<JpegDecoder*>(jpeg->client_data)->on_error_, 1);
  }

  // After most warnings libjpeg would go on, making up the pixels that it lacks.
  static void OnMessage(j_common_ptr jpeg, int level) {
    const bool is_warning = level < 0;
    const int code = jpeg->err->msg_code;
    const bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                             code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
    if (is_warning && !is_harmless) Stop(jpeg);
  }

  static void LimitScans(j_common_ptr jpeg) {
    if (static_cast<JpegDecoder*>(jpeg->client_data)->has_too_many_scans()) Stop(jpeg);
  }

  // Notes where an APP1 segment's metadata lies. jpeg_save_markers would copy it.
  static boolean NoteMetadata(j_decompress_ptr jpeg) {
    auto& self = *static_cast<JpegDecoder*>(jpeg->client_data);
    const std::string_view rest(reinterpret_cast<const char*>(jpeg->src->next_input_byte),
                                jpeg->src->bytes_in_buffer);
    constexpr size_t kLengthBytes = 2;
    const size_t length =
        std::max<size_t>(kLengthBytes, ReadBigEndian(rest.substr(0, kLengthBytes)));
    jpeg->src->skip_input_data(jpeg, length);  // Stops if the file ends first.
    const std::string_view data = rest.substr(kLengthBytes, length - kLengthBytes);
    if (self.exif_.empty() && data.starts_with("Exif\0\0"sv)) self.exif_ = data;
    if (data.starts_with("http://ns.adobe.com/xap/1.0/\0"sv)) self.xmp_ = data;
    return TRUE;
  }

  [[noreturn]] void ExplainFailure() {
    if (has_too_many_scans()) {
      Fail(ErrorKind::kInvalidInput,
           "{} is a JPEG file of more than {} scans, which is the limit; save it again", name(),
           kMaxScans);
    }
    const int code = errors_.msg_code;
    if (code == JWRN_JPEG_EOF) FailTruncated();
    if (code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    if (code == JERR_IMAGE_TOO_BIG) RequireWithinLimits(size());
    if (code == JERR_BAD_PRECISION || code == JERR_SOF_UNSUPPORTED) FailRareKind();
    char fault[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), fault);
    FailDamaged(fault);
  }

  [[noreturn]] void FailRareKind() const {
    Fail(
        ErrorKind::kUnsupported,
        "{} is a rare kind of JPEG, such as 12-bit or lossless, which is not supported; convert it "
        "to PNG or an ordinary JPEG",
        name());
  }

  ImageSize size() const { return {jpeg_.image_width, jpeg_.image_height}; }
  bool has_too_many_scans() const { return jpeg_.input_scan_number > kMaxScans; }

  jpeg_decompress_struct jpeg_ = {};
  jpeg_error_mgr errors_ = {};
  jpeg_progress_mgr progress_ = {};
  std::jmp_buf on_error_;
  std::string_view exif_;
  std::string_view xmp_;
};

}  // namespace

std::unique_ptr<ImageDecoder> MakeJpegDecoder(std::string_view bytes, std::string_view name) {
  return std::make_unique<JpegDecoder>(bytes, name);
}

}  // namespace deltafin::image
