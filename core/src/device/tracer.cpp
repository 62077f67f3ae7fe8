#include "device/tracer.hpp"

#include <utility>

namespace sparsp {
namespace {

template <typename... Some>
bool is_one_of(const kernels::Op& op) {
  return (std::holds_alternative<Some>(op) || ...);
}

Activity activity_of(const kernels::Op& op) {
  using namespace kernels;
  if (is_one_of<Matmul, Int8Matmul, Convolution>(op)) return Activity::matmul;
  if (const auto* attention = std::get_if<SparseAttention>(&op))
    return attention->output ? Activity::attention : Activity::choose_mask;  // the guard has none
  if (is_one_of<PackTiles, PackInt8Tiles, ConvertInt8Tiles, MergeTiles>(op)) return Activity::pack;
  if (is_one_of<AverageRows, ProbeKeys, MeasureKeptMass, SelectBlocks, MeasureTiles,
                MeasureCovariance, ArrangeSummaries, EstimateMass, AttendSummaries, ReadQueries,
                FindBudgets, SumSamples, ChooseBudgets>(op))
    return Activity::choose_mask;
  return Activity::pointwise;
}

class TracedKernels final : public kernels::Kernels {
 public:
  TracedKernels(Kernels& inner, Tracer& tracer, Lane lane)
      : inner_(inner), tracer_(tracer), lane_(lane) {}

  void launch(const kernels::Op& op) override {
    inner_.launch(op);
    tracer_.lap(lane_, activity_of(op));
  }

 private:
  Kernels& inner_;
  Tracer& tracer_;
  Lane lane_;
};

}  // namespace

void TelemetryQueue::add(std::span<const Span> spans) {
  const std::scoped_lock lock(mutex_);
  events_.spans.insert(events_.spans.end(), spans.begin(), spans.end());
}

void TelemetryQueue::add(AttentionCall call, std::span<const float> errors) {
  const std::scoped_lock lock(mutex_);
  for (int head = 0; const float error : errors)
    events_.errors.push_back({call.step, call.layer, head++, error});
  events_.calls.push_back(std::move(call));
}

Telemetry TelemetryQueue::take() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(events_, {});
}

Tracer::Tracer(Device& device, int rank, TelemetryQueue& queue)
    : device_(device), queue_(queue), place_{.rank = rank}, origin_(device.make_event(Timing::on)) {
  for (const Lane lane : {Lane::compute, Lane::second_compute}) {
    kernels_.at(static_cast<std::size_t>(lane)) =
        std::make_unique<TracedKernels>(device.untraced_kernels(lane), *this, lane);
  }
}

Tracer::~Tracer() { device_.set_tracer(nullptr); }

void Tracer::begin_pass(int step, int pass) {
  device_.set_tracer(this);
  place_.step = step;
  place_.pass = pass;
  place_.layer = 0;
  origin_seconds_ = queue_.seconds();  // an idle device reaches the event within microseconds
  device_.record(*origin_, Lane::compute);
  for (Span& span : latest_) span.end_seconds = origin_seconds_;
}

void Tracer::end_pass() {
  device_.set_tracer(nullptr);
  for (collect(); !laps_.empty(); collect()) device_.await(*laps_[0].end);
}

void Tracer::lap(Lane lane, Activity activity, std::uint64_t bytes, int peer) {
  if (spare_events_.empty()) spare_events_.push_back(device_.make_event(Timing::on));
  Lap& lap = laps_.emplace_back(Lap{std::move(spare_events_.back()), place_});
  spare_events_.pop_back();
  device_.record(*lap.end, lane);
  lap.span.lane = lane;
  lap.span.activity = activity;
  lap.span.bytes = bytes;
  lap.span.peer = peer;
}

void Tracer::add_to_lap(std::uint64_t bytes, int peer) {
  Span& span = laps_.emplace_back(Lap{nullptr, laps_.back().span}).span;
  span.bytes = bytes;
  span.peer = peer;
}

void Tracer::skip(Lane lane) {
  lap(lane, Activity::wait);
  laps_.back().is_shown = false;
}

void Tracer::follow(Lane lane, Lane other) {
  laps_.push_back({nullptr, {.lane = lane}, false, other});
}

void Tracer::collect() {
  std::vector<Span> ended;
  for (; !laps_.empty() && (!laps_[0].end || laps_[0].end->is_reached()); laps_.pop_front()) {
    auto& [end, span, is_shown, follows] = laps_[0];
    Span& latest = latest_[static_cast<std::size_t>(span.lane)];
    if (follows) {
      latest.end_seconds =
          std::max(latest.end_seconds, latest_[static_cast<std::size_t>(*follows)].end_seconds);
    } else if (end) {
      latest.begin_seconds = latest.end_seconds;
      latest.end_seconds =
          std::max(latest.end_seconds, origin_seconds_ + end->seconds_since(*origin_));
      spare_events_.push_back(std::move(end));
    }
    span.begin_seconds = latest.begin_seconds;
    span.end_seconds = latest.end_seconds;
    if (is_shown) ended.push_back(span);
  }
  queue_.add(ended);
}

void note_wait(Device& device, Lane lane) {
  Tracer* tracer = device.tracer();
  if (tracer == nullptr) return;
  lane == Lane::compute ? tracer->lap(lane, Activity::wait) : tracer->skip(lane);
}

}  // namespace sparsp
