#include "weights/weight_loader.hpp"

#include <algorithm>
#include <numbers>
#include <utility>

#include "kernels/float8.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

bool is_plain_sum(const TensorChange& change) { return change.layer->is_sum(); }

/// Such a change is as large as its tensor, so there is no use in keeping it apart.
bool is_whole_difference(const TensorChange& change) {
  return is_plain_sum(change) && !change.layer->delta.down;
}

std::vector<float> summed_on_host(const StoredTensor& source,
                                  std::span<const TensorChange> changes) {
  std::vector<float> values = source.floats();
  for (const auto& [layer, first_row] : changes) {
    const AdapterMatrix& delta = layer->delta;
    const std::vector<float> up = delta.up_rows(first_row, std::ssize(values) / delta.columns);
    const std::vector<float> down = delta.down ? delta.down_rows() : std::vector{1.0F};
    const std::size_t rank = delta.down ? delta.rank() : 1;
    const std::size_t columns = down.size() / rank;
    const float factor = layer->factor();
    for (std::size_t i = 0; i < up.size(); ++i) {
      for (std::size_t column = 0; column < columns; ++column)
        values[i / rank * columns + column] += factor * up[i] * down[i % rank * columns + column];
    }
  }
  return values;
}

float scale_into_fp8(Device& device, const StoredTensor& source) {
  float scale = 1;
  device.feed([&] { scale = std::max(source.largest(), 1e-20F) / kernels::Float8::kLargest; });
  return scale;
}

std::vector<float> rearranged(const std::vector<float>& values, std::int64_t stored_columns,
                              const Rearrangement& order, const Matrix& to) {
  std::vector<float> result(to.rows * to.columns);
#pragma omp parallel for if (result.size() > 100'000)
  for (std::int64_t row = 0; row < to.rows; ++row) {
    const std::int64_t from_row = order.rows.empty() ? row : order.rows[row];
    for (std::int64_t column = 0; column < to.columns && from_row >= 0; ++column) {
      const std::int64_t from = order.columns.empty() ? column : order.columns[column];
      if (from >= 0) result[row * to.columns + column] = values[from_row * stored_columns + from];
    }
  }
  return result;
}

}  // namespace

WeightLoader::WeightLoader(const WeightSet& weights, Device& device, DType type,
                           std::function<void()> before_each)
    : weights_(&weights),
      device_(&device),
      type_(type),
      before_each_(std::move(before_each)),
      uploader_(std::make_unique<Uploader>(device)),
      change_loader_(std::make_unique<ChangeLoader>(weights, device, *uploader_)) {}

const StoredTensor& WeightLoader::stored(const std::string& name, const Shape& shape) {
  const StoredTensor& tensor = weights_->find(name, shape);
  if (used_.insert(name).second) parameters_ += element_count(shape);
  if (before_each_) before_each_();
  return tensor;
}

Tensor WeightLoader::matrix(const std::string& name, const Shape& shape, DType type,
                            const Rearrangement& order) {
  const std::int64_t rows = shape.size() == 1 ? 1 : shape[0];
  const std::int64_t columns = element_count(shape) / rows;
  const StoredTensor* source = fill_ ? nullptr : &stored(name, shape);
  if (device_ == nullptr) return {};
  Tensor tensor = device_->tensor(type, order.rows.empty() ? rows : std::ssize(order.rows),
                                  order.columns.empty() ? columns : std::ssize(order.columns));
  if (source == nullptr) {
    fill_(tensor);
    return tensor;
  }
  const auto changes = weights_->changes_to(name);
  if (!order.is_empty() || std::ranges::any_of(changes, is_whole_difference)) {
    const Tensor merged =
        std::ranges::all_of(changes, is_plain_sum) ? Tensor() : in_fp32(*source, changes);
    device_->feed([&] {
      const auto values = merged ? device_->download(merged) : summed_on_host(*source, changes);
      device_->write(rearranged(values, columns, order, tensor), tensor);
    });
    return tensor;
  }
  uploader_->read_into(*source, tensor);
  change_loader_->merge(changes, tensor);
  return tensor;
}

Tensor WeightLoader::in_fp32(const StoredTensor& source, std::span<const TensorChange> changes) {
  Tensor exact = device_->tensor(DType::f32, source.shape[0], source.row_size());
  uploader_->read_into(source, exact);
  change_loader_->merge(changes, exact);
  return exact;
}

Weight WeightLoader::weight(const std::string& name, const Shape& shape, DType type,
                            const Rearrangement& order) {
  if (!has_workspace_ || !order.is_empty() || shape.size() != 2)
    return {matrix(name, shape, type, order)};
  const StoredTensor& source = stored(name, shape);
  if (device_ == nullptr) return {};
  const auto changes = weights_->changes_to(name);
  if (type == DType::f8 && !changes.empty()) return narrowed_with_changes(name, source);
  if (std::ranges::any_of(changes, is_whole_difference)) return {matrix(name, shape, type)};

  Weight weight = describe_weight(source, type);
  if (!leave_in_file(name, source, weight)) {
    if (weight.encoding) {
      upload_blocks(source, weight);
    } else if (type == DType::f8) {
      weight.values = device_->tensor(type, shape[0], shape[1]);
      uploader_->read_into(source, weight.values, 1 / weight.scale);
    } else {
      return {matrix(name, shape, type)};
    }
  }
  if (weight.encoding && source.row_scales)
    weight.row_scales = device_->upload(*source.row_scales, shape[0], DType::f32);
  weight.changes = change_loader_->load(changes, weight.values);
  if (weight.needs_scratch())
    scratch_bytes_ = std::max(scratch_bytes_, weight.scratch_bytes(shape[0]));
  return weight;
}

Weight WeightLoader::describe_weight(const StoredTensor& source, DType type) const {
  Weight weight{{{nullptr, type, source.shape[0], source.shape[1]}, {}}};
  const kernels::Encoding encoding = source.encoding();
  const bool can_be_unpacked = source.shape[1] % std::max(layout_of(encoding).values, 8) == 0 &&
                               source.rotation_group <= kernels::kLargestRotationGroup;
  if (type == DType::f8) {
    const bool is_ready = encoding == kernels::Encoding::e4m3 && !source.is_row_wise();
    weight.scale = is_ready ? source.scale : scale_into_fp8(*device_, source);
  } else if (is_quantised(encoding) && can_be_unpacked) {
    weight.scale = source.scale;
    weight.encoding = encoding;
    weight.rotation_group = source.rotation_group;
  }
  return weight;
}

bool WeightLoader::leave_in_file(const std::string& name, const StoredTensor& source,
                                 Weight& weight) {
  const std::optional<int> layer = streamed_share_ > 0 ? layer_of_(name) : std::nullopt;
  if (!layer || (weight.encoding && device_->is_cpu())) return false;
  if (*layer == kBeforeSteps && weight.encoding) weight = {std::move(weight.values)};
  StreamedWeight streamed{source,
                          weight.encoding ? std::nullopt : std::optional(weight.values.type),
                          1 / weight.scale, *layer};
  if (*layer != kBeforeSteps) {
    // Every layer streams about as much, so that the link is used evenly.
    const auto bytes = static_cast<double>(streamed.bytes());
    bytes_to_stream_ += streamed_share_ * bytes;
    if (bytes_to_stream_ < bytes) return false;
    bytes_to_stream_ -= bytes;
    streamed_.resize(std::max(count_of(streamed_), *layer + 1));
    StreamedLayer& own = streamed_[*layer];
    streamed.offset =
        std::exchange(own.bytes, own.bytes + round_up(streamed.bytes(), kMatrixAlignment));
    own.weights.push_back(streamed);
  }
  weight.streamed = std::move(streamed);
  return true;
}

void WeightLoader::upload_blocks(const StoredTensor& source, Weight& weight) {
  weight.blocks = reinterpret_cast<const std::byte*>(source.bytes.data());
  if (device_->is_cpu()) return;
  weight.block_memory = device_->allocate(source.bytes.size());
  weight.blocks = weight.block_memory.data();
  uploader_->copy_into(source, weight.block_memory.data());
}

Weight WeightLoader::narrowed_with_changes(const std::string& name, const StoredTensor& source) {
  // The factor leaves room for the change. It also moves FP8 values off their own grid, where
  // rounding would undo any change of under half a step.
  Weight weight{device_->tensor(DType::f8, source.shape[0], source.shape[1]),
                scale_into_fp8(*device_, source) * std::numbers::phi_v<float>};
  const Tensor exact = matrix(name, source.shape, DType::f32);
  const Tensor factor =
      device_->upload(std::vector(exact.columns, 1 / weight.scale), exact.columns, DType::f32);
  device_->kernels().elementwise({kernels::Operation::multiply, exact, factor, weight.values});
  device_->synchronize();
  return weight;
}

Tensor WeightLoader::made(std::int64_t rows, std::int64_t columns,
                          const std::function<void(std::span<float>)>& write) {
  return device_ == nullptr ? Tensor() : device_->made(type_, rows, columns, write);
}

void WeightLoader::require_all_used(const std::vector<std::string_view>& ignored) const {
  for (const auto& entry : weights_->tensors()) {
    const std::string& name = entry.first;
    const auto is_part_of_name = [&](std::string_view part) {
      return name.find(part) != std::string::npos;
    };
    require(used_.contains(name) || std::ranges::any_of(ignored, is_part_of_name),
            "{} holds tensor \"{}\", for which the model has no place", weights_->origin(), name);
  }
}

}  // namespace sparsp
