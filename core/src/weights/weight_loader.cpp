#include "weights/weight_loader.hpp"

#include <algorithm>
#include <numbers>
#include <utility>

#include "kernels/float8.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

constexpr std::size_t kBounceBytes = std::size_t{16} << 20U;

bool are_low_rank(std::span<const TensorChange> changes) {
  return std::ranges::all_of(changes,
                             [](const TensorChange& change) { return change.down.has_value(); });
}

std::vector<float> changed_values(const StoredTensor& source,
                                  std::span<const TensorChange> changes) {
  std::vector<float> values = source.floats();
  for (const TensorChange& change : changes) {
    const std::vector<float> up = change.up.floats();
    const std::vector<float> down = change.down ? change.down->floats() : std::vector{1.0F};
    const std::size_t rank = change.down ? change.down->shape[0] : 1;
    const std::size_t columns = down.size() / rank;
    for (std::size_t i = 0; i < up.size(); ++i) {
      for (std::size_t column = 0; column < columns; ++column)
        values[i / rank * columns + column] +=
            change.factor * up[i] * down[i % rank * columns + column];
    }
  }
  return values;
}

float scale_into_fp8(const Device& device, const StoredTensor& source) {
  return device.is_stand_in() ? 1 : std::max(source.largest(), 1e-20F) / kernels::Float8::kLargest;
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

WeightLoader::WeightLoader(const Checkpoint& checkpoint, Device& device, DType type,
                           std::function<void()> before_each)
    : checkpoint_(&checkpoint),
      device_(&device),
      type_(type),
      before_each_(std::move(before_each)) {
  if (device.is_cpu()) return;
  for (Bounce& bounce : bounces_) {
    bounce = {device.allocate_pinned(kBounceBytes), device.make_event()};
  }
}

const StoredTensor& WeightLoader::stored(const std::string& name, const Shape& shape) {
  const StoredTensor& tensor = checkpoint_->find(name, shape);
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
  const auto changes = checkpoint_->changes_to(name);
  if (!order.is_empty() || !are_low_rank(changes)) {
    if (device_->is_stand_in()) return tensor;
    device_->write(rearranged(changed_values(*source, changes), columns, order, tensor), tensor);
    return tensor;
  }
  read_into(*source, tensor);
  if (const LowRankChange change = upload_change(name, tensor); change.up) {
    change.add_to(*device_, tensor, 0);
    device_->synchronize();
  }
  return tensor;
}

Weight WeightLoader::weight(const std::string& name, const Shape& shape, DType type,
                            const Rearrangement& order) {
  if (fill_ || !order.is_empty() || shape.size() != 2) return {matrix(name, shape, type, order)};
  const StoredTensor& source = stored(name, shape);
  if (device_ == nullptr) return {};
  const auto changes = checkpoint_->changes_to(name);
  if (type == DType::f8 && !changes.empty()) return narrowed_with_changes(name, source);
  if (!are_low_rank(changes)) return {matrix(name, shape, type)};

  Weight weight = describe_weight(source, type);
  if (!leave_in_file(name, source, weight)) {
    if (weight.encoding) {
      upload_blocks(source, weight);
    } else if (type == DType::f8) {
      weight.values = device_->tensor(type, shape[0], shape[1]);
      read_into(source, weight.values, 1 / weight.scale);
    } else {
      return {matrix(name, shape, type)};
    }
  }
  weight.change = upload_change(name, weight.values);
  if (weight.needs_scratch()) scratch_bytes_ = std::max(scratch_bytes_, weight.values.bytes());
  return weight;
}

Weight WeightLoader::describe_weight(const StoredTensor& source, DType type) const {
  Weight weight{{{nullptr, type, source.shape[0], source.shape[1]}, {}}};
  const kernels::Encoding encoding = source.encoding();
  const bool has_whole_rows = source.shape[1] % std::max(layout_of(encoding).values, 8) == 0;
  if (type == DType::f8) {
    weight.scale =
        encoding == kernels::Encoding::e4m3 ? source.scale : scale_into_fp8(*device_, source);
  } else if (is_quantised(encoding) && has_whole_rows) {
    weight.scale = source.scale;
    weight.encoding = encoding;
  }
  return weight;
}

bool WeightLoader::leave_in_file(const std::string& name, const StoredTensor& source,
                                 Weight& weight) {
  constexpr std::size_t kAlignment = 256;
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
    streamed.offset = std::exchange(own.bytes, own.bytes + round_up(streamed.bytes(), kAlignment));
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
  upload(weight.block_memory.data(), source.bytes.size(),
         std::bind_front(&StoredTensor::copy, &source));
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

LowRankChange WeightLoader::upload_change(const std::string& name, const Matrix& weight) {
  const auto changes = checkpoint_->changes_to(name);
  if (changes.empty()) return {};
  std::int64_t rank = 0;
  for (const TensorChange& change : changes) rank += element_count(change.up.shape) / weight.rows;
  rank = round_up<std::int64_t>(rank, 8);  // for tensor cores
  const auto write_up = [&](std::span<float> up) {
    std::int64_t first = 0;
    for (const TensorChange& change : changes) {
      const std::vector<float> values = change.up.floats();
      const std::int64_t own = std::ssize(values) / weight.rows;
      for (std::int64_t i = 0; i < std::ssize(values); ++i)
        up[i / own * rank + first + i % own] = change.factor * values[i];
      first += own;
    }
  };
  const auto write_down = [&](std::span<float> down) {
    auto next = down.begin();
    for (const TensorChange& change : changes)
      next = std::ranges::copy(change.down.value_or(StoredTensor()).floats(), next).out;
  };
  return {device_->made(weight.type, weight.rows, rank, write_up),
          device_->made(weight.type, rank, weight.columns, write_down)};
}

void WeightLoader::read_into(const StoredTensor& source, const Matrix& to, float factor) {
  const std::size_t size = size_of(to.type);
  upload(to.data, to.bytes(), [&](std::size_t first, std::size_t bytes, void* out) {
    source.read(static_cast<std::int64_t>(first / size), static_cast<std::int64_t>(bytes / size),
                to.type, out, factor);
  });
}

// All host threads read the file into one pinned buffer while the card copies from the other.
void WeightLoader::upload(void* to, std::size_t bytes,
                          const std::function<void(std::size_t, std::size_t, void*)>& read) {
  if (device_->is_stand_in()) return;
  if (device_->is_cpu()) {
    read(0, bytes, to);
    return;
  }
  for (std::size_t first = 0; first < bytes; first += kBounceBytes) {
    const std::size_t part = std::min(kBounceBytes, bytes - first);
    Bounce& bounce = bounces_[next_bounce_++ % bounces_.size()];
    device_->await(*bounce.sent);
    read(first, part, bounce.pinned.data());
    device_->copy(static_cast<std::byte*>(to) + first, bounce.pinned.data(), part, Lane::compute);
    device_->record(*bounce.sent, Lane::compute);
  }
}

void WeightLoader::require_all_used(const std::vector<std::string_view>& ignored) const {
  for (const auto& entry : checkpoint_->tensors()) {
    const std::string& name = entry.first;
    const auto is_part_of_name = [&](std::string_view part) {
      return name.find(part) != std::string::npos;
    };
    require(used_.contains(name) || std::ranges::any_of(ignored, is_part_of_name),
            "{} holds tensor \"{}\", for which the model has no place", checkpoint_->origin(),
            name);
  }
}

}  // namespace sparsp
