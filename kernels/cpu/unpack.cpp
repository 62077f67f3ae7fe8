#include "kernels/cpu/unpack.hpp"

#include <cmath>
#include <vector>

#include "kernels/cpu/convrot.hpp"
#include "kernels/host_types.hpp"

namespace sparsp::kernels::cpu {
namespace {

template <Encoding Kind, typename Value>
void unpack_as(const std::uint8_t* bytes, std::int64_t count, float scale, Value* output) {
  constexpr BlockLayout kLayout = layout_of(Kind);
  if constexpr (kLayout.values == 1) {
#pragma omp parallel for simd if (parallel : count > 100'000)
    for (std::int64_t i = 0; i < count; ++i)
      output[i] = Value(scale * EncodedBlock(bytes + i * kLayout.bytes).value<Kind>(0));
  } else {
#pragma omp parallel for if (count > 100'000)
    for (std::int64_t first = 0; first < count; first += kLayout.values) {
      const EncodedBlock block(bytes + kLayout.bytes_of(first));
#pragma omp simd
      for (int i = 0; i < kLayout.values; ++i)
        output[first + i] = Value(scale * block.value<Kind>(i));
    }
  }
}

template <Encoding Kind, typename Value>
void unpack_by_row(const Unpack& args, Value* output) {
  constexpr int kBytes = layout_of(Kind).bytes;
  const std::int64_t columns = args.output.columns;
  const float scale = args.scale / std::sqrt(static_cast<float>(args.rotation_group));
#pragma omp parallel if (args.output.rows * columns > 100'000)
  {
    std::vector<float> values(columns);
#pragma omp for
    for (std::int64_t row = 0; row < args.output.rows; ++row) {
      const auto* bytes = static_cast<const std::uint8_t*>(args.blocks) + row * columns * kBytes;
#pragma omp simd
      for (std::int64_t i = 0; i < columns; ++i)
        values[i] = EncodedBlock(bytes + i * kBytes).value<Kind>(0);
      rotate_groups(values, args.rotation_group);
      const float factor = args.row_scales != nullptr ? scale * args.row_scales[row] : scale;
#pragma omp simd
      for (std::int64_t i = 0; i < columns; ++i)
        output[row * columns + i] = Value(factor * values[i]);
    }
  }
}

}  // namespace

void unpack(const Unpack& args) {
  const Matrix& output = args.output;
  with_encoding(args.encoding, [&](auto kind) {
    with_host_type(output.type, [&]<typename Value>(Value) {
      constexpr Encoding kKind = decltype(kind)::value;
      auto* values = static_cast<Value*>(output.data);
      if constexpr (layout_of(kKind).values == 1) {
        if (args.row_scales != nullptr || args.rotation_group > 1) {
          unpack_by_row<kKind>(args, values);
          return;
        }
      }
      unpack_as<kKind>(static_cast<const std::uint8_t*>(args.blocks), output.rows * output.columns,
                       args.scale, values);
    });
  });
}

}  // namespace sparsp::kernels::cpu
