#pragma once

#include <deque>

#include "memory/memory_planner.hpp"
#include "pipeline/model_state.hpp"
#include "pipeline/run_state.hpp"

namespace sparsp {

/// Cards that work on the same video, with what stays from one to the next.
struct Worker {
  Worker(const VideoModel& model, const Runtime& runtime, std::vector<int> own)
      : cards(std::move(own)), weights(model, runtime) {}

  void drop_weights() {
    weights.drop_transformer();
    weights.drop_decoder();
  }

  std::vector<int> cards;
  ResidentWeights weights;
  KeptEncodings encodings;
  std::atomic<bool> has_run = false;
};

/// A model on open devices: what all of a Pipeline's videos share.
class Generator : public Runtime {
 public:
  /// `first` is as for Pipeline, or null.
  Generator(std::shared_ptr<const OpenModel> source, const Hardware& hardware,
            const Request* first);

  [[nodiscard]] const OpenModel& model() const { return *model_; }
  /// Left to `auto`, a run that began without 8 bits goes on without them.
  [[nodiscard]] bool takes_int8(const Request& request) const;
  /// Also tries the request's files.
  [[nodiscard]] ResolvedRequest accept(const Request& request) const;
  /// From the checkpoint, which rank 0 alone need have, or else before the first step.
  [[nodiscard]] RunState saved_state(ResolvedRequest& resolved) const;
  /// All that the processes of a job must agree on.
  [[nodiscard]] Digests terms(const ResolvedRequest& resolved) const;
  [[nodiscard]] std::vector<std::string> warnings_of(const CompletedRequest& completed,
                                                     const MemoryPlan& plan) const;

  [[nodiscard]] MemoryPlanner planner(const Worker& worker, double share = 1) const {
    return {*model_->files, *this, worker.cards, worker.has_run, share};
  }
  /// Another program may take memory after the plan is made. `refit` takes a share of what is free.
  void with_less_memory_if_need_be(const std::function<void()>& stage,
                                   const std::function<void(double)>& refit,
                                   const std::function<void(const std::string&)>& warn) const;

 private:
  std::shared_ptr<const OpenModel> model_;
  Precision asked_precision_;  ///< `arithmetic` is that of the latest run.

 public:
  /// Either of these holds weights, and not both.
  Worker together;
  std::deque<Worker> each_card;
};

}  // namespace sparsp
