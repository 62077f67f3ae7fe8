#include "weights/weight_loader.hpp"

#include <algorithm>
#include <utility>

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
      change_loader_(std::make_unique<ChangeLoader>(weights, device, *uploader_)),
      converter_(std::make_unique<Int8Converter>(device, *uploader_, *change_loader_)) {}

const StoredTensor& WeightLoader::stored(const std::string& name, const Shape& shape) {
  if (on_request_) on_request_(name, shape);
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
  if (type == DType::i8) return int8_weight(name, shape);
  if (!has_workspace_ || !order.is_empty() || shape.size() != 2)
    return {matrix(name, shape, type, order)};
  const StoredTensor& source = stored(name, shape);
  if (device_ == nullptr) return {};
  const auto changes = weights_->changes_to(name);
  if (std::ranges::any_of(changes, is_whole_difference)) return {matrix(name, shape, type)};

  Weight weight{{{nullptr, type, shape[0], shape[1]}, {}}};
  const bool is_packed = source.can_be_unpacked();
  // The CPU unpacks straight from the mapped file.
  const std::optional<int> layer =
      is_packed && device_->is_cpu()
          ? std::nullopt
          : streaming_layer(name, is_packed ? source.bytes.size() : weight.values.bytes());
  if (!layer && !is_packed) return {matrix(name, shape, type)};
  if (is_packed && layer != kBeforeSteps) {
    weight.scale = source.scale;
    weight.encoding = source.encoding();
    weight.rotation_group = source.rotation_group;
    if (source.row_scales)
      weight.row_scales = device_->upload(*source.row_scales, shape[0], DType::f32);
  }
  if (layer) {
    weight.streamed =
        enlist({source, weight.encoding ? std::nullopt : std::optional(type), *layer});
  } else {
    upload_blocks(source, weight);
  }
  weight.changes = change_loader_->load(changes, weight.values);
  if (weight.needs_scratch())
    scratch_bytes_ = std::max(scratch_bytes_, weight.scratch_bytes(shape[0]));
  return weight;
}

Weight WeightLoader::int8_weight(const std::string& name, const Shape& shape) {
  const auto [outputs, inputs] = std::pair(shape[0], shape[1]);
  Weight weight{{{nullptr, DType::i8, outputs, inputs}, {}}};
  weight.row_scales = device_->tensor(DType::f32, 1, outputs);
  const auto on_device = [&] {
    weight.values = device_->tensor(DType::i8, outputs, inputs);
    return weight.int8_rows(*device_, 0, outputs);
  };
  if (fill_) {
    const Tensor exact = matrix(name, shape, type_);
    device_->kernels().launch(kernels::QuantizeRows{exact, on_device()});
    device_->synchronize();
    return weight;
  }
  const StoredTensor& source = stored(name, shape);
  const auto changes = weights_->changes_to(name);
  const std::optional<int> layer = streaming_layer(name, weight.values.bytes());
  if (changes.empty() && is_int8_as_used(source)) {
    std::vector<float> scales = source.row_scales ? *source.row_scales : std::vector(outputs, 1.0F);
    for (float& scale : scales) scale *= source.scale;
    device_->write(scales, weight.row_scales);
    if (layer) {
      weight.streamed = enlist({source, DType::i8, *layer});
    } else {
      uploader_->copy_into(source, on_device().values);
    }
    return weight;
  }
  converter_->convert(name, source, changes, on_device());
  if (!layer) return weight;
  StreamedWeight streamed{
      .source = {"I8", shape}, .type = DType::i8, .layer = *layer, .converted = nullptr};
  device_->synchronize();
  device_->feed([&] {
    const auto [data, is_first] = host_->claim(name, streamed.bytes());
    if (is_first) device_->copy(data.get(), weight.values.data, streamed.bytes(), Lane::compute);
    streamed.source.bytes = {reinterpret_cast<const char*>(data.get()), streamed.bytes()};
    streamed.converted = data;
  });
  weight.values = {{nullptr, DType::i8, outputs, inputs}, {}};
  weight.streamed = enlist(streamed);
  return weight;
}

std::optional<int> WeightLoader::streaming_layer(const std::string& name, std::size_t bytes) {
  const std::optional<int> layer = streamed_share_ > 0 ? layer_of_(name) : std::nullopt;
  if (!layer || layer == kBeforeSteps) return layer;
  // Every layer streams about as much, so that the link is used evenly.
  bytes_to_stream_ += streamed_share_ * static_cast<double>(bytes);
  if (bytes_to_stream_ < static_cast<double>(bytes)) return std::nullopt;
  bytes_to_stream_ -= static_cast<double>(bytes);
  return layer;
}

StreamedWeight WeightLoader::enlist(StreamedWeight weight) {
  if (weight.layer == kBeforeSteps) return weight;
  streamed_.resize(std::max(count_of(streamed_), weight.layer + 1));
  StreamedLayer& own = streamed_[weight.layer];
  weight.offset = std::exchange(own.bytes, own.bytes + round_up(weight.bytes(), kMatrixAlignment));
  return own.weights.emplace_back(std::move(weight));
}

void WeightLoader::upload_blocks(const StoredTensor& source, Weight& weight) {
  weight.blocks = reinterpret_cast<const std::byte*>(source.bytes.data());
  if (device_->is_cpu()) return;
  weight.block_memory = device_->allocate(source.bytes.size());
  weight.blocks = weight.block_memory.data();
  uploader_->copy_into(source, weight.block_memory.data());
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
