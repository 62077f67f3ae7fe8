#include "kernels/cpu/compact_tiles.hpp"

#include <span>

#include "kernels/bfloat16.hpp"
#include "kernels/float8.hpp"

namespace sparsp::kernels::cpu {
namespace {

template <typename Element>
void convert_row(std::span<Element> row, Float8* compact, float& scale, bool restore) {
  if (restore) {
    for (Element& value : row) value = Element(scale * float(*compact++));
    return;
  }
  float largest = 0;
  for (const Element value : row) largest = std::max(largest, std::abs(float(value)));
  scale = largest > 0 ? largest / Float8::kLargest : 1;
  for (const Element value : row) *compact++ = Float8(float(value) / scale);
}

template <typename Element>
void convert_as(const ConvertTiles& args) {
  const std::size_t columns = args.tiles.head_size;
#pragma omp parallel for
  for (int i = 0; i < args.count; ++i) {
    const Matrix tile = args.tiles.tile(args.indices[i]);
    Float8* compact =
        static_cast<Float8*>(args.compact) + args.indices[i] * args.tiles.compact_tile_bytes();
    auto* scales = reinterpret_cast<float*>(compact + tile.rows * columns);
    for (int row = 0; row < tile.rows; ++row) {
      convert_row(std::span(static_cast<Element*>(tile.at(row)), columns), compact + row * columns,
                  scales[row], args.restore);
    }
  }
}

}  // namespace

void convert_tiles(const ConvertTiles& args) {
  args.tiles.type == DType::f32 ? convert_as<float>(args) : convert_as<Bfloat16>(args);
}

}  // namespace sparsp::kernels::cpu
