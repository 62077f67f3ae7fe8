#pragma once

#include <functional>
#include <set>

#include "weights/host_weights.hpp"
#include "weights/int8_converter.hpp"
#include "weights/weight.hpp"

namespace sparsp {

/// For each row and column of a loaded matrix, the stored one that it takes, or -1 for zeros.
/// An empty list keeps them as they are.
struct Rearrangement {
  std::vector<int> rows;
  std::vector<int> columns;

  [[nodiscard]] bool is_empty() const { return rows.empty() && columns.empty(); }
};

/// The layer that uses the weight of this name, or kBeforeSteps. Nothing if it cannot be streamed.
using LayerOfWeight = std::function<std::optional<int>(std::string name)>;

/// Brings a checkpoint's tensors to a device, with its adapters applied. Without a device it only
/// checks names and shapes and returns empty tensors, so one list of requests both validates a
/// model and loads it.
class WeightLoader {
 public:
  using Fill = std::function<void(const Matrix&)>;

  explicit WeightLoader(const WeightSet& weights) : weights_(&weights) {}
  /// Likewise, but tells `on_request` of each tensor before it looks for it.
  WeightLoader(const WeightSet& weights,
               std::function<void(const std::string&, const Shape&)> on_request)
      : weights_(&weights), on_request_(std::move(on_request)) {}
  /// Reads no file: `fill` makes up each tensor, for measuring speed.
  WeightLoader(Device& device, DType type, Fill fill)
      : device_(&device), type_(type), fill_(std::move(fill)) {}
  /// `before_each` is called before every tensor, and may throw to stop the loading.
  WeightLoader(
      const WeightSet& weights, Device& device, DType type,
      std::function<void()> before_each = [] {});

  /// From now on, weights are for a WeightWorkspace, and so may stay quantised. About
  /// `streamed_share` of each layer's stay in the files, and with any share above 0 all that are
  /// used before the steps. Those that must be converted first stay in `host`.
  void rely_on_workspace(double streamed_share, LayerOfWeight layer_of,
                         std::shared_ptr<HostWeights> host = std::make_shared<HostWeights>()) {
    host_ = std::move(host);
    has_workspace_ = true;
    streamed_share_ = streamed_share;
    layer_of_ = std::move(layer_of);
  }

  /// The type that the model computes in.
  [[nodiscard]] DType type() const { return type_; }

  /// A matrix with one row for each index of the first dimension, or one row for a vector.
  [[nodiscard]] Tensor matrix(const std::string& name, const Shape& shape, DType type,
                              const Rearrangement& order = {});
  [[nodiscard]] Tensor vector(const std::string& name, std::int64_t size) {
    return matrix(name, {size}, DType::f32);
  }
  [[nodiscard]] Weight weight(const std::string& name, const Shape& shape, DType type,
                              const Rearrangement& order = {});
  /// A matrix that no file holds, in the model's type.
  [[nodiscard]] Tensor made(std::int64_t rows, std::int64_t columns,
                            const std::function<void(std::span<float> zeros)>& write);
  /// For tensors that are used on the host.
  const StoredTensor& stored(const std::string& name, const Shape& shape);

  /// These three describe what has been asked for so far.
  [[nodiscard]] std::int64_t parameters() const { return parameters_; }
  /// The most that a weight needs of the workspace's scratch.
  [[nodiscard]] std::size_t scratch_bytes() const { return scratch_bytes_; }
  /// Up to the last layer that has any streamed weights.
  [[nodiscard]] const std::vector<StreamedLayer>& streamed_layers() const { return streamed_; }
  /// Refuses a checkpoint with tensors that nothing asked for, unless their names hold one of the
  /// `ignored` parts.
  void require_all_used(const std::vector<std::string_view>& ignored) const;

 private:
  [[nodiscard]] Weight int8_weight(const std::string& name, const Shape& shape);
  /// The layer that brings a weight of this size, or nothing if it is to stay on the device.
  [[nodiscard]] std::optional<int> streaming_layer(const std::string& name, std::size_t bytes);
  /// Gives the weight its place among its layer's.
  StreamedWeight enlist(StreamedWeight weight);
  void upload_blocks(const StoredTensor& source, Weight& weight);
  /// The tensor with its changes made.
  [[nodiscard]] Tensor in_fp32(const StoredTensor& source, std::span<const TensorChange> changes);

  const WeightSet* weights_ = nullptr;
  Device* device_ = nullptr;
  DType type_ = DType::f32;
  Fill fill_;
  std::function<void()> before_each_;
  std::function<void(const std::string&, const Shape&)> on_request_;
  std::set<std::string> used_;
  std::int64_t parameters_ = 0;
  std::size_t scratch_bytes_ = 0;
  bool has_workspace_ = false;
  double streamed_share_ = 0;
  double bytes_to_stream_ = 0;  ///< What the share is owed so far.
  LayerOfWeight layer_of_;
  std::vector<StreamedLayer> streamed_;
  std::unique_ptr<Uploader> uploader_;
  std::unique_ptr<ChangeLoader> change_loader_;
  std::unique_ptr<Int8Converter> converter_;
  std::shared_ptr<HostWeights> host_;
};

}  // namespace sparsp
