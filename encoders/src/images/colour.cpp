#include "colour.hpp"

#include <avif/avif.h>
#include <lcms2.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>

namespace sparsp::images {
namespace {

using Profile = std::unique_ptr<void, cmsBool (*)(cmsHPROFILE)>;
using Transform = std::unique_ptr<void, void (*)(cmsHTRANSFORM)>;
using Samples = std::vector<std::uint8_t>;

void require_sdr(int transfer, const std::string& origin) {
  const bool is_pq = transfer == AVIF_TRANSFER_CHARACTERISTICS_SMPTE2084;
  require(!is_pq && transfer != AVIF_TRANSFER_CHARACTERISTICS_HLG,
          "{} is an HDR image ({}), and the models take SDR; export it as sRGB", origin,
          is_pq ? "PQ" : "HLG");
}

Profile profile_of(const RgbSpace& space) {
  constexpr std::array kSrgbCurve{2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045};
  const std::unique_ptr<cmsToneCurve, void (*)(cmsToneCurve*)> curve(
      space.gamma ? cmsBuildGamma(nullptr, *space.gamma)
                  : cmsBuildParametricToneCurve(nullptr, 4, kSrgbCurve.data()),
      cmsFreeToneCurve);
  const auto point = [&](std::size_t index) {
    return cmsCIExyY{space.chromaticities.at(2 * index), space.chromaticities.at(2 * index + 1), 1};
  };
  const cmsCIExyY white = point(3);
  const cmsCIExyYTRIPLE primaries{point(0), point(1), point(2)};
  const std::array curves{curve.get(), curve.get(), curve.get()};
  return {cmsCreateRGBProfile(&white, &primaries, curves.data()), cmsCloseProfile};
}

/// Null for an untagged image.
Profile profile_of(const StoredImage& image, const std::string& origin) {
  Profile profile(nullptr, cmsCloseProfile);
  if (!image.icc_profile.empty()) {
    profile.reset(cmsOpenProfileFromMem(image.icc_profile.data(), image.icc_profile.size()));
  } else if (image.space) {
    profile = profile_of(*image.space);
  } else {
    return profile;
  }
  require(profile != nullptr, "{} has a damaged colour profile; export it again as sRGB", origin);
  constexpr auto kCicpTag = static_cast<cmsTagSignature>(0x63696370);
  if (std::array<std::uint8_t, 12> cicp{};
      cmsReadRawTag(profile.get(), kCicpTag, cicp.data(), cicp.size()) == cicp.size())
    require_sdr(cicp[9], origin);
  return profile;
}

Samples as_eight_bits(const StoredImage& image) {
  if (image.sample_bytes == 1) return image.samples;
  Samples narrow(image.samples.size() / 2);
  for (std::size_t i = 0; i < narrow.size(); ++i) {
    std::uint16_t sample = 0;
    std::memcpy(&sample, &image.samples[2 * i], 2);
    narrow[i] = (sample + 128) / 257;
  }
  return narrow;
}

bool is_grey(const Samples& rgba) {
  for (std::size_t i = 0; i < rgba.size(); i += 4) {
    if (rgba[i] != rgba[i + 1] || rgba[i] != rgba[i + 2]) return false;
  }
  return true;
}

/// To RGBA, of which it leaves the alpha alone.
Transform transform_from(const Profile& profile, int sample_bytes, const std::string& origin) {
  const cmsColorSpaceSignature space = cmsGetColorSpace(profile.get());
  const cmsUInt32Number channels = space == cmsSigGrayData ? 1 : 3;
  const cmsUInt32Number format =
      space == cmsSigCmykData ? TYPE_CMYK_8_REV
                              : COLORSPACE_SH(_cmsLCMScolorSpace(space)) | CHANNELS_SH(channels) |
                                    EXTRA_SH(4 - channels) | BYTES_SH(sample_bytes);
  const Profile srgb(cmsCreate_sRGBProfile(), cmsCloseProfile);
  // For these, the optimiser's tables are too coarse near black.
  const cmsUInt32Number flags = channels == 1 || sample_bytes == 2 ? cmsFLAGS_NOOPTIMIZE : 0;
  Transform transform(
      cmsCreateTransform(profile.get(), format, srgb.get(), TYPE_RGBA_8, INTENT_PERCEPTUAL, flags),
      cmsDeleteTransform);
  require(transform != nullptr, "{} has a damaged colour profile; export it again as sRGB", origin);
  return transform;
}

/// The many profiles of sRGB differ by their rounding, so they are known by what they do.
bool acts_as_srgb(const Profile& profile, const std::string& origin) {
  constexpr int kRounding = 3;
  const bool has_colours = cmsGetColorSpace(profile.get()) == cmsSigRgbData;
  Samples probe;
  for (int i = 0; i < 16 * 16 * 16; ++i) {
    for (const int shift : {0, 4, 8})
      probe.push_back(has_colours ? 17 * ((i >> shift) % 16) : i % 256);
    probe.push_back(255);
  }
  Samples result = probe;
  cmsDoTransform(transform_from(profile, 1, origin).get(), probe.data(), result.data(),
                 probe.size() / 4);
  return std::ranges::equal(probe, result,
                            [](int a, int b) { return std::abs(a - b) <= kRounding; });
}

/// Editors that change a picture's mode often keep a profile that no longer describes it.
bool describes(const Profile& profile, const StoredImage& image, const Samples& narrow) {
  const cmsColorSpaceSignature space = cmsGetColorSpace(profile.get());
  if (image.is_cmyk) return space == cmsSigCmykData;
  return space == cmsSigRgbData || (space == cmsSigGrayData && is_grey(narrow));
}

}  // namespace

RgbSpace space_from_cicp(int primaries, int transfer, const std::string& origin) {
  require_sdr(transfer, origin);
  RgbSpace space;
  avifColorPrimariesGetValues(static_cast<avifColorPrimaries>(primaries),
                              space.chromaticities.data());
  // As in browsers, the curves of SDR video count as that of sRGB.
  switch (transfer) {
    case AVIF_TRANSFER_CHARACTERISTICS_BT470M:
      space.gamma = 2.2;
      break;
    case AVIF_TRANSFER_CHARACTERISTICS_BT470BG:
      space.gamma = 2.8;
      break;
    case AVIF_TRANSFER_CHARACTERISTICS_LINEAR:
      space.gamma = 1;
      break;
    case AVIF_TRANSFER_CHARACTERISTICS_LOG100:
    case AVIF_TRANSFER_CHARACTERISTICS_LOG100_SQRT10:
    case AVIF_TRANSFER_CHARACTERISTICS_SMPTE428:
      reject("{} has a logarithmic or cinema transfer curve; export it as sRGB", origin);
    default:
      break;
  }
  return space;
}

bool has_srgb_primaries(const RgbSpace& space) {
  std::array<float, 8> srgb{};
  avifColorPrimariesGetValues(AVIF_COLOR_PRIMARIES_BT709, srgb.data());
  return std::ranges::equal(space.chromaticities, srgb,
                            [](float a, float b) { return std::abs(a - b) < 0.005F; });
}

void convert_to_srgb(StoredImage& image, const std::string& origin) {
  const Profile profile = profile_of(image, origin);
  if (!profile && image.sample_bytes == 1 && !image.is_cmyk) return;
  Samples rgba = as_eight_bits(image);
  // Without a profile, each ink only takes away its own light.
  for (std::size_t i = 0; image.is_cmyk && i < rgba.size(); ++i)
    rgba[i] = i % 4 == 3 ? 255 : (rgba[i] * rgba[i | 3U] + 127) / 255;
  if (profile && describes(profile, image, rgba) &&
      (image.is_cmyk || !acts_as_srgb(profile, origin))) {
    cmsDoTransform(transform_from(profile, image.sample_bytes, origin).get(), image.samples.data(),
                   rgba.data(), image.width * image.height);
  }
  image.samples = std::move(rgba);
  image.sample_bytes = 1;
  image.is_cmyk = false;
}

}  // namespace sparsp::images
