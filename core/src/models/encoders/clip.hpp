#pragma once

#include "models/layers/plain_block.hpp"
#include "models/video_model.hpp"

// CLIP is small, so it always runs in fp32.

namespace sparsp {

/// The layers that CLIP's two encoders have alike.
class ClipLayers {
 public:
  [[nodiscard]] const EncoderInfo& info() const { return sizes; }

 protected:
  ClipLayers(WeightSet stored, const Config& config, std::string prefix, bool is_causal);

  /// Checks the layers, and that nothing else is left over.
  void finish_checking(WeightLoader& checker);
  void run(WeightLoader& loader, Device& device, const Matrix& state, int skipped_layers) const;
  [[nodiscard]] const StoredTensor& positions(WeightLoader& loader, int count) const;

  WeightSet weights;
  EncoderInfo sizes;
  float epsilon;

 private:
  [[nodiscard]] PlainBlock load_layer(WeightLoader& loader, int index) const;

  std::string prefix_;
  int layers_;
  PlainSequence::Shape shape_;
};

class ClipTextEncoder : public ClipLayers {
 public:
  explicit ClipTextEncoder(const Component& files);

  [[nodiscard]] int most_tokens() const { return most_tokens_; }
  /// The last state at the highest id, which is the first end of text.
  [[nodiscard]] std::vector<float> pool(Device& device, std::span<const int> ids) const;

 private:
  [[nodiscard]] const StoredTensor& embedding(WeightLoader& loader) const;

  int most_tokens_;
};

class ClipImageEncoder : public ClipLayers {
 public:
  ClipImageEncoder(const Component& files, const Config& preprocessing);

  /// [token][width] from the last layer but one. The image is stretched to a square.
  [[nodiscard]] std::vector<float> encode(Device& device, const Image& image,
                                          const std::function<void()>& check_cancelled) const;

 private:
  struct Entrance;

  int side_, patch_;
  std::vector<float> mean_, deviation_;
};

}  // namespace sparsp
