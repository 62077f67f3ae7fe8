#pragma once

#include "pipeline/generation.hpp"
#include "pipeline/generator.hpp"

namespace sparsp {

/// One video from its request to its frames. Other videos' stages may come between its own.
class ClipRun {
 public:
  /// Does all that comes before any work. It takes the memory plan of `earlier` if that has the
  /// same needs. `make_room` must leave the worker idle. The arguments must outlast it, but for
  /// `earlier`.
  ClipRun(
      const Generator& generator, Worker& worker, const Request& request,
      const Callbacks& callbacks, const ClipRun* earlier = nullptr,
      std::function<void()> make_room = [] {});
  ClipRun(const ClipRun&) = delete;
  ClipRun& operator=(const ClipRun&) = delete;
  ~ClipRun() = default;

  void encode();
  void denoise_with_first_expert();
  /// The steps that are left. It then saves the latents.
  void denoise();
  /// These two return the report. The second throws kernels::NoRoom rather than plan again.
  Report decode();
  Report decode_as_planned();

  [[nodiscard]] bool keeps_weights() const { return fitted_.plan.keeps_weights; }
  /// Whether denoise() needs nothing of what `other` takes to decode.
  [[nodiscard]] bool can_denoise_beside(const ClipRun& other) const;

 private:
  [[nodiscard]] bool has_needs_of(const ClipRun& other) const;
  [[nodiscard]] FittedRun fit(double share = 1) const;
  [[nodiscard]] RunState first_state();
  void run(const std::function<void()>& stage);

  const Generator& generator_;
  Worker& worker_;
  const Callbacks& callbacks_;
  std::function<void()> make_room_;
  ResolvedRequest resolved_;
  FittedRun fitted_;
  RunState state_;
  Generation generation_;
};

}  // namespace sparsp
