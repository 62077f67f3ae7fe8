#pragma once

#include "weights/change_loader.hpp"

namespace sparsp {

/// Whether the tensor's integers are those that an 8-bit linear layer multiplies, as in ComfyUI's
/// ConvRot files.
[[nodiscard]] bool is_int8_as_used(const StoredTensor& source);

/// Turns stored weights of any type into kernels::Int8Rows on a device, a few rows at a time.
/// Adapters are merged in fp32 before the rounding, so they cost nothing afterwards.
class Int8Converter {
 public:
  Int8Converter(Device& device, Uploader& uploader, ChangeLoader& change_loader)
      : device_(device), uploader_(uploader), change_loader_(change_loader) {}

  /// `name` seeds any stochastic rounding, so that every card and every run gets the same weight.
  void convert(const std::string& name, const StoredTensor& source,
               std::span<const TensorChange> changes, const kernels::Int8Rows& output);

 private:
  /// In fp32. They last until the next call.
  [[nodiscard]] Matrix restore(const StoredTensor& rows);

  Device& device_;
  Uploader& uploader_;
  ChangeLoader& change_loader_;
  Buffer arrived_, row_scales_, exact_;
};

}  // namespace sparsp
