#include "weights/weight.hpp"

#include <algorithm>

#include "support/numbers.hpp"

namespace sparsp {
namespace {

WeightWorkspace& workspace_of(const Context& context) {
  if (context.workspace == nullptr) throw std::logic_error("a weight lacks its workspace");
  return *context.workspace;
}

std::byte* place_in(const ArrivedLayers* layers, const StreamedWeight& weight) {
  for (const ArrivedLayer& arrived : layers != nullptr ? *layers : ArrivedLayers()) {
    if (arrived.layer == weight.layer) return arrived.data + weight.offset;
  }
  throw std::logic_error("a streamed weight is used outside the layer that brings it");
}

void fetch_now(Device& device, const StreamedWeight& weight, std::int64_t first, const Matrix& to) {
  device.feed([&] {
    std::vector<std::byte> values(to.bytes());
    weight.source.read(first * to.columns, to.rows * to.columns, to.type, values.data());
    device.copy(to.data, values.data(), values.size(), Lane::compute);
  });
}

}  // namespace

void StreamedWeight::read(std::byte* out) const {
  if (type && type != DType::i8) {
    source.read(0, element_count(source.shape), *type, out);
  } else {
    source.copy(0, bytes(), out);
  }
}

std::size_t Weight::scratch_bytes(std::int64_t count) const {
  const std::size_t own = values.reshaped(count, values.columns).bytes();
  const std::size_t work = work_bytes_of(changes, count);
  return work == 0 ? own : round_up(own, kMatrixAlignment) + work;
}

kernels::Int8Rows Weight::int8_rows(const Context& context, std::int64_t first,
                                    std::int64_t count) const {
  return {.values = static_cast<std::int8_t*>(rows(context, first, count).data),
          .scales = row_scales.floats() + first,
          .rows = count,
          .columns = values.columns,
          .rotation = kernels::rotation_for(values.columns)};
}

Matrix Weight::rows(const Context& context, std::int64_t first, std::int64_t count) const {
  Device& device = context.device;
  const bool is_fetched_now = streamed && streamed->layer == kBeforeSteps;
  Matrix stored = values;
  if (streamed && !is_fetched_now) stored.data = place_in(workspace_of(context).arrived, *streamed);
  if (!needs_scratch()) return stored.row_range(first, count);

  const Matrix room = device.fit(workspace_of(context).scratch, DType::i8, 1,
                                 static_cast<std::int64_t>(scratch_bytes(count)));
  const Matrix ready{room.data, values.type, count, values.columns};
  if (is_fetched_now) {
    fetch_now(device, *streamed, first, ready);
  } else if (encoding) {
    const auto* start = stored ? static_cast<const std::byte*>(stored.data) : blocks;
    device.kernels().unpack(
        {.blocks = start + layout_of(*encoding).bytes_of(first * values.columns),
         .encoding = *encoding,
         .scale = scale,
         .output = ready,
         .row_scales = row_scales ? row_scales.floats() + first : nullptr,
         .rotation_group = rotation_group});
  } else {
    device.copy(ready.data, stored.at(first), ready.bytes(), Lane::compute);
  }
  apply_changes(device, changes, ready, first,
                static_cast<std::byte*>(room.data) + room.bytes() - work_bytes_of(changes, count));
  return ready;
}

}  // namespace sparsp
