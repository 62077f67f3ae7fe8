#include "kernels/cpu/unpack.hpp"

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

}  // namespace

void unpack(const Unpack& args) {
  const Matrix& output = args.output;
  with_encoding(args.encoding, [&](auto kind) {
    with_host_type(output.type, [&]<typename Value>(Value) {
      unpack_as<decltype(kind)::value>(static_cast<const std::uint8_t*>(args.blocks),
                                       output.rows * output.columns, args.scale,
                                       static_cast<Value*>(output.data));
    });
  });
}

}  // namespace sparsp::kernels::cpu
