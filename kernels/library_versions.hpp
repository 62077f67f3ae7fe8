#pragma once

namespace sparsp::kernels {

/// As 10000 * major + 100 * minor + patch, or 0 for one that is not there.
struct LibraryVersions {
  int driver = 0;  ///< The latest CUDA that it runs.
  int runtime = 0;
  int cublas = 0;
  int cudnn = 0;
};

}  // namespace sparsp::kernels
