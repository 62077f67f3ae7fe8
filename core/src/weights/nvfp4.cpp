#include "weights/nvfp4.hpp"

#include <array>
#include <numeric>

#include "kernels/cpu/unpack.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

constexpr std::int64_t kValuesToAScale = 16;
constexpr std::int64_t kScaleTileRows = 128;
constexpr std::int64_t kScaleTileColumns = 4;

std::int64_t scale_place(std::int64_t row, std::int64_t block, std::int64_t blocks) {
  const std::int64_t tile =
      row / kScaleTileRows * ceil_div(blocks, kScaleTileColumns) + block / kScaleTileColumns;
  return tile * kScaleTileRows * kScaleTileColumns + row % 32 * 16 + row % kScaleTileRows / 32 * 4 +
         block % kScaleTileColumns;
}

std::array<float, 256> all_e4m3_values() {
  std::array<std::uint8_t, 256> codes{};
  std::iota(codes.begin(), codes.end(), 0);
  std::array<float, 256> values{};
  kernels::cpu::unpack(
      {codes.data(), kernels::Encoding::e4m3, 1, {values.data(), kernels::DType::f32, 1, 256}});
  return values;
}

}  // namespace

void absorb_nvfp4(const std::string& layer, std::map<std::string, StoredTensor>& tensors,
                  const std::string& origin) {
  const auto take = [&](const char* part) {
    const auto node = tensors.extract(layer + part);
    return node ? node.mapped() : StoredTensor();
  };
  StoredTensor weight = take(".weight");
  const StoredTensor blocks = take(".weight_scale");
  const StoredTensor scale = take(".weight_scale_2");
  const StoredTensor columns = take(".pre_quant_scale");
  const auto require_fit = [&](bool fits) {
    require(fits,
            "\"{}\" in {} is quantised with NVFP4, but not as ComfyUI stores that; get its FP8, "
            "int8 or 16-bit version",
            layer, origin);
  };
  require_fit(weight.type == "U8" && weight.shape.size() == 2 && scale.is_readable() &&
              element_count(scale.shape) == 1 && (blocks.type == "F8_E4M3" || blocks.type == "U8"));
  const std::int64_t width = weight.shape[1] *= 2;
  require_fit(
      width % kValuesToAScale == 0 &&
      std::ssize(blocks.bytes) == round_up(weight.shape[0], kScaleTileRows) *
                                      round_up(width / kValuesToAScale, kScaleTileColumns) &&
      (columns.type.empty() || (columns.is_readable() && element_count(columns.shape) == width)));
  weight.type = "NVFP4";
  weight.scale = scale.floats()[0];
  weight.nvfp4 = std::make_shared<Nvfp4Scales>(
      Nvfp4Scales{blocks.bytes, columns.type.empty() ? std::vector<float>() : columns.floats()});
  tensors[layer + ".weight"] = weight;
}

void unpack_nvfp4(const StoredTensor& tensor, std::int64_t first_row,
                  const kernels::Matrix& output) {
  static constexpr std::array kE2m1Values{0.0F, 0.5F,  1.0F,  1.5F,  2.0F,  3.0F,  4.0F,  6.0F,
                                          0.0F, -0.5F, -1.0F, -1.5F, -2.0F, -3.0F, -4.0F, -6.0F};
  static const std::array<float, 256> scales = all_e4m3_values();
  const std::vector<float>& gains = tensor.nvfp4->columns;
  const std::string_view codes = tensor.nvfp4->blocks;
  const std::int64_t width = output.columns;
#pragma omp parallel if (output.rows > 8)
  {
    std::vector<float> values(width);
#pragma omp for
    for (std::int64_t row = 0; row < output.rows; ++row) {
      const char* pairs = &tensor.bytes[(first_row + row) * width / 2];
      for (std::int64_t first = 0; first < width; first += kValuesToAScale) {
        const std::int64_t place = scale_place(tensor.first_row + first_row + row,
                                               first / kValuesToAScale, width / kValuesToAScale);
        const float scale = tensor.scale * scales[static_cast<std::uint8_t>(codes[place])];
        for (std::int64_t i = first; i < first + kValuesToAScale; i += 2) {
          const auto pair = static_cast<std::uint8_t>(pairs[i / 2]);
          values[i] = scale * kE2m1Values[pair >> 4U];
          values[i + 1] = scale * kE2m1Values[pair & 15U];
        }
      }
      for (std::size_t i = 0; i < gains.size(); ++i) values[i] *= gains[i];
      kernels::cpu::unpack({values.data(), kernels::Encoding::f32, 1, output.row_range(row, 1)});
    }
  }
}

}  // namespace sparsp
