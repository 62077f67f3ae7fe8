#pragma once

#include <stdexcept>

namespace sparsp::kernels {

/// A card could not give the memory that was asked of it.
class NoRoom : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace sparsp::kernels
