#include "weights/weight_loader.hpp"

#include <algorithm>
#include <numbers>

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
  if (used_.insert(name).second) size_.values += element_count(shape);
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
  if (type == DType::f8) return narrowed(name, source);
  const bool has_whole_rows = shape[1] % std::max(layout_of(source.encoding()).values, 8) == 0;
  if (is_quantised(source.encoding()) && has_whole_rows &&
      are_low_rank(checkpoint_->changes_to(name)))
    return packed(name, source, type);
  return {matrix(name, shape, type)};
}

Weight WeightLoader::packed(const std::string& name, const StoredTensor& source, DType type) {
  const std::int64_t count = element_count(source.shape);
  size_.packed_values += count;
  size_.packed_bytes += std::ssize(source.bytes);
  size_.largest_packed_values = std::max(size_.largest_packed_values, count);
  if (device_ == nullptr) return {};
  Weight weight{{{nullptr, type, source.shape[0], source.shape[1]}, {}},
                source.scale,
                reinterpret_cast<const std::byte*>(source.bytes.data()),
                source.encoding()};
  size_.scratch_bytes = std::max(size_.scratch_bytes, weight.values.bytes());
  weight.change = upload_change(name, weight.values);
  if (device_->is_cpu()) return weight;
  weight.block_memory = device_->allocate(source.bytes.size());
  weight.blocks = weight.block_memory.data();
  stream(weight.block_memory.data(), source.bytes.size(),
         [&](std::size_t first, std::size_t bytes, void* out) {
           constexpr std::size_t kPiece = 1U << 20U;
#pragma omp parallel for
           for (std::size_t done = 0; done < bytes; done += kPiece)
             source.bytes.copy(static_cast<char*>(out) + done, std::min(kPiece, bytes - done),
                               first + done);
         });
  return weight;
}

Weight WeightLoader::narrowed(const std::string& name, const StoredTensor& source) {
  const bool is_changed = !checkpoint_->changes_to(name).empty();
  const bool is_as_stored = source.encoding() == kernels::Encoding::e4m3 && !is_changed;
  Weight weight{
      device_->tensor(DType::f8, source.shape[0], source.shape[1]),
      is_as_stored ? source.scale : std::max(source.largest(), 1e-20F) / kernels::Float8::kLargest};
  if (!is_changed) {
    read_into(source, weight.values, 1 / weight.scale);
    return weight;
  }
  // This leaves room for the change. It also moves FP8 values off their own grid, where rounding
  // would undo any change of under half a step.
  weight.scale *= std::numbers::phi_v<float>;
  const Tensor exact = matrix(name, source.shape, DType::f32);
  const Tensor factor =
      device_->upload(std::vector(exact.columns, 1 / weight.scale), exact.columns, DType::f32);
  device_->kernels().elementwise({kernels::Operation::multiply, exact, factor, weight.values});
  device_->synchronize();
  return weight;
}

Tensor WeightLoader::made(std::int64_t rows, std::int64_t columns,
                          const std::function<void(std::span<float>)>& write) {
  if (device_ == nullptr) return {};
  std::vector<float> values(rows * columns);
  write(values);
  return device_->upload(values, columns, type_);
}

LowRankChange WeightLoader::upload_change(const std::string& name, const Matrix& weight) {
  const auto changes = checkpoint_->changes_to(name);
  if (changes.empty()) return {};
  std::vector<float> down;
  for (const TensorChange& change : changes) {
    const std::vector<float> values = change.down.value_or(StoredTensor()).floats();
    down.insert(down.end(), values.begin(), values.end());
  }
  const auto rank =
      round_up<std::int64_t>(std::ssize(down) / weight.columns, 8);  // for tensor cores
  down.resize(rank * weight.columns);
  std::vector<float> up(weight.rows * rank);
  std::int64_t first = 0;
  for (const TensorChange& change : changes) {
    const std::vector<float> values = change.up.floats();
    const std::int64_t own = std::ssize(values) / weight.rows;
    for (std::int64_t i = 0; i < std::ssize(values); ++i)
      up[i / own * rank + first + i % own] = change.factor * values[i];
    first += own;
  }
  return {device_->upload(up, rank, weight.type),
          device_->upload(down, weight.columns, weight.type)};
}

void WeightLoader::read_into(const StoredTensor& source, const Matrix& to, float factor) {
  const std::size_t size = size_of(to.type);
  stream(to.data, to.bytes(), [&](std::size_t first, std::size_t bytes, void* out) {
    source.read(static_cast<std::int64_t>(first / size), static_cast<std::int64_t>(bytes / size),
                to.type, out, factor);
  });
}

// All host threads read the file into one pinned buffer while the card copies from the other.
void WeightLoader::stream(void* to, std::size_t bytes,
                          const std::function<void(std::size_t, std::size_t, void*)>& read) {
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

void WeightLoader::require_all_used(std::initializer_list<std::string_view> ignored) const {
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
