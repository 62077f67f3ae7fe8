#include "kernels/cpu/fp8_tiles.hpp"

#include <span>

#include "kernels/bfloat16.hpp"
#include "kernels/float8.hpp"

namespace sparsp::kernels::cpu {
namespace {

template <typename Element>
void convert_row(std::span<Element> row, Float8* fp8, float& scale, bool restore) {
  if (restore) {
    for (Element& value : row) value = Element(scale * float(*fp8++));
    return;
  }
  float largest = 0;
  for (const Element value : row) largest = std::max(largest, std::abs(float(value)));
  scale = largest > 0 ? largest / Float8::kLargest : 1;
  for (const Element value : row) *fp8++ = Float8(float(value) / scale);
}

template <typename Element>
void convert_as(const ConvertTiles& args) {
  const std::size_t columns = args.tiles.head_size;
#pragma omp parallel for
  for (int i = 0; i < args.count; ++i) {
    const Matrix tile = args.tiles.tile(args.indices[i]);
    Float8* fp8 = static_cast<Float8*>(args.fp8) + args.indices[i] * args.tiles.fp8_tile_bytes();
    auto* scales = reinterpret_cast<float*>(fp8 + tile.rows * columns);
    for (int row = 0; row < tile.rows; ++row) {
      convert_row(std::span(static_cast<Element*>(tile.at(row)), columns), fp8 + row * columns,
                  scales[row], args.restore);
    }
  }
}

}  // namespace

void convert_tiles(const ConvertTiles& args) {
  args.tiles.type == DType::f32 ? convert_as<float>(args) : convert_as<Bfloat16>(args);
}

}  // namespace sparsp::kernels::cpu
