#include "weights/weight_loader.hpp"

#include <algorithm>

#include "kernels/float8.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

constexpr std::size_t kBounceBytes = std::size_t{16} << 20U;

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
  used_.insert(name);
  return checkpoint_->find(name, shape);
}

float WeightLoader::scale_of(const std::string& name, const Shape& shape, DType type) {
  if (type != DType::f8 || fill_) return 1;
  if (latest_scale_.first != name)
    latest_scale_ = {name,
                     std::max(stored(name, shape).largest(), 1e-20F) / kernels::Float8::kLargest};
  return latest_scale_.second;
}

Tensor WeightLoader::matrix(const std::string& name, const Shape& shape, DType type,
                            const Rearrange& rearrange) {
  const std::int64_t rows = shape.size() == 1 ? 1 : shape[0];
  const std::int64_t columns = element_count(shape) / rows;
  if (fill_) {
    Tensor tensor = device_->tensor(type, rows, columns);
    fill_(tensor);
    return tensor;
  }
  const StoredTensor& source = stored(name, shape);
  if (device_ == nullptr) return {};
  before_each_();
  if (rearrange) {
    const std::vector<float> values = rearrange(source.floats());
    return device_->upload(values, shape.size() == 1 ? std::ssize(values) : columns, type);
  }
  Tensor tensor = device_->tensor(type, rows, columns);
  if (device_->is_cpu()) {
    source.read(0, rows * columns, type, tensor.data);
  } else {
    stream_to_device(source, tensor, 1 / scale_of(name, shape, type));
  }
  return tensor;
}

// All host threads read the file into one pinned buffer while the card copies from the other.
void WeightLoader::stream_to_device(const StoredTensor& stored, const Matrix& to, float factor) {
  const Matrix flat = to.reshaped(to.rows * to.columns, 1);
  const auto at_once = static_cast<std::int64_t>(kBounceBytes / size_of(to.type));
  for (std::int64_t first = 0; first < flat.rows; first += at_once) {
    const Matrix part = flat.row_range(first, std::min(at_once, flat.rows - first));
    Bounce& bounce = bounces_[next_bounce_++ % bounces_.size()];
    device_->await(*bounce.sent);
    stored.read(first, part.rows, to.type, bounce.pinned.data(), factor);
    device_->copy(part.data, bounce.pinned.data(), part.bytes(), Lane::compute);
    device_->record(*bounce.sent, Lane::compute);
  }
}

std::int64_t WeightLoader::require_all_used(std::initializer_list<std::string_view> ignored) const {
  std::int64_t values = 0;
  for (const auto& entry : checkpoint_->tensors()) {
    const std::string& name = entry.first;
    if (used_.contains(name)) {
      values += element_count(entry.second.shape);
    } else {
      require(std::ranges::any_of(ignored, [&](auto prefix) { return name.starts_with(prefix); }),
              "{} holds tensor \"{}\", for which its config.json has no place",
              checkpoint_->origin(), name);
    }
  }
  return values;
}

}  // namespace sparsp
