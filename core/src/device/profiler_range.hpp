#pragma once

namespace sparsp {

/// Names a scope of this thread for NVIDIA's profilers. It costs nothing without one.
class ProfilerRange {
 public:
  explicit ProfilerRange(const char* name);
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
  ~ProfilerRange();  // NOLINT(performance-trivially-destructible): not with CUDA
};

}  // namespace sparsp
