#include "weights/int8_converter.hpp"

#include <numeric>

#include "support/numbers.hpp"

namespace sparsp {

bool is_int8_as_used(const StoredTensor& source) {
  return source.encoding() == kernels::Encoding::i8 &&
         source.rotation_group == static_cast<int>(kernels::rotation_for(source.row_size()));
}

// The link may be slow, so no value crosses it in more than two bytes.
Matrix Int8Converter::restore(const StoredTensor& rows) {
  const Matrix exact = device_.fit(exact_, DType::f32, rows.shape[0], rows.row_size());
  const Matrix arrived = device_.fit(arrived_, DType::bf16, exact.rows, exact.columns);
  if (!rows.can_be_unpacked()) {
    uploader_.read_into(rows, arrived);
    device_.kernels().elementwise({kernels::Operation::copy, arrived, {}, exact});
    return exact;
  }
  uploader_.copy_into(rows, arrived.data);
  const Matrix scales =
      rows.row_scales ? device_.fit(row_scales_, DType::f32, 1, exact.rows) : Matrix();
  if (scales) device_.write(*rows.row_scales, scales);
  device_.kernels().unpack({.blocks = arrived.data,
                            .encoding = rows.encoding(),
                            .scale = rows.scale,
                            .output = exact,
                            .row_scales = scales.floats(),
                            .rotation_group = rows.rotation_group});
  return exact;
}

void Int8Converter::convert(const std::string& name, const StoredTensor& source,
                            std::span<const TensorChange> changes,
                            const kernels::Int8Rows& output) {
  constexpr std::int64_t kValuesAtOnce = std::int64_t{1} << 23U;
  const std::int64_t at_once =
      std::min(output.rows, round_up<std::int64_t>(ceil_div(kValuesAtOnce, output.columns), 8));
  const std::vector<WeightChange> loaded =
      change_loader_.load(changes, {nullptr, DType::f32, output.rows, output.columns});
  const std::size_t work_bytes = work_bytes_of(loaded, at_once);
  const Buffer work = work_bytes > 0 ? device_.allocate(work_bytes) : Buffer();
  const std::uint32_t seed =
      std::accumulate(name.begin(), name.end(), 0U, [](std::uint32_t sum, unsigned char letter) {
        return kernels::StochasticRounding::scramble(sum + letter);
      });
  for (std::int64_t first = 0; first < output.rows; first += at_once) {
    const Matrix exact = restore(source.row_range(first, std::min(at_once, output.rows - first)));
    apply_changes(device_, loaded, exact, first, work.data());
    // Values that lie on the grid already would round back to it, and lose a weak adapter.
    device_.kernels().launch(kernels::QuantizeRows{
        .input = exact,
        .output = output.row_range(first, exact.rows),
        .stochastic = {is_int8_as_used(source), seed + static_cast<std::uint32_t>(first)}});
  }
  if (!loaded.empty()) device_.synchronize();  // before their memory goes
}

}  // namespace sparsp
