#include "stages/frame_stream.hpp"

#include <fmt/core.h>

#include <deque>
#include <future>

#include "device/non_finite_watch.hpp"
#include "support/numbers.hpp"

namespace sparsp {
namespace {

/// One device's rows of every frame. Runs of frames take turns in two slots.
class BandDecoder {
 public:
  BandDecoder(const DecodingDevice& place, const Latents& latents, Band band, int top)
      : device_(*place.device), decoder_(place.weights->start(device_, latents, band)) {
    const std::size_t row_bytes =
        std::size_t{3} * latents.size()[2] * place.weights->pixels_per_latent;
    offset_ = (band.first - top) * row_bytes;
    bytes_ = (band.end - band.first) * row_bytes;
    while (slots_.size() < 2)
      slots_.push_back({device_.allocate(place.weights->longest_run * bytes_), device_.make_event(),
                        NonFiniteWatch(device_)});
  }

  /// Queues the next run into whole frames at `pinned`, and returns its length.
  int start(int slot, std::byte* pinned, std::size_t frame_bytes) {
    device_.make_current();
    const std::vector<Matrix> frames = decoder_->decode_next();
    // Nobody awaits an empty run, so nothing may be queued for it.
    if (frames.empty()) return 0;
    for (int i = 0; i < count_of(frames); ++i) {
      slots_[slot].watch.look_at(frames[i], decoded_++);
      device_.kernels().to_rgb({frames[i], rgb(slot, i)});
    }
    device_.order(Lane::compute, Lane::outgoing);
    slots_[slot].watch.fetch(Lane::outgoing);
    for (int i = 0; i < count_of(frames); ++i)
      device_.copy(pinned + i * frame_bytes + offset_, rgb(slot, i), bytes_, Lane::outgoing);
    device_.record(*slots_[slot].arrived, Lane::outgoing);
    return count_of(frames);
  }

  void await(int slot) const {
    device_.await(*slots_[slot].arrived);
    if (const std::optional<int> frame = slots_[slot].watch.earliest()) {
      throw std::runtime_error(fmt::format(
          "the VAE gave a NaN or an infinity in frame {} on {}; its weights may be damaged", *frame,
          device_.info().name));
    }
  }

  [[nodiscard]] std::uint8_t* rgb(int slot, int frame) const {
    return slots_[slot].rgb.as<std::uint8_t>() + frame * bytes_;
  }

 private:
  struct Slot {
    Buffer rgb;
    std::unique_ptr<Event> arrived;
    NonFiniteWatch watch;
  };

  Device& device_;
  std::unique_ptr<Decoder> decoder_;
  std::size_t offset_ = 0;
  std::size_t bytes_ = 0;
  int decoded_ = 0;
  std::vector<Slot> slots_;
};

bool are_distinct(std::span<const DecodingDevice> devices) {
  return std::ranges::all_of(devices, [&](const DecodingDevice& place) {
    return std::ranges::count(devices, place.device, &DecodingDevice::device) == 1;
  });
}

/// Hands over those rows of every frame as if they were the whole.
void stream_band(std::span<const DecodingDevice> devices, const Latents& latents, Band rows,
                 const std::function<void(const Frame&)>& on_frame) {
  const DecoderWeights& weights = *devices[0].weights;
  Frame frame{0, latents.size()[2] * weights.pixels_per_latent, rows.end - rows.first, {}};
  const std::size_t frame_bytes = std::size_t{3} * frame.width * frame.height;
  const int count = weights.takes_bands
                        ? std::min(count_of(devices), frame.height / weights.pixels_per_latent)
                        : 1;
  if (count == 1) frame.card = devices[0].device->info().cuda_index;
  std::array<Buffer, 2> pinned;
  std::deque<BandDecoder> bands;
  const auto edge = [&](int i) { return rows.first + frame.height / 2 * i / count * 2; };
  for (int i = 0; i < count; ++i) {
    devices[i].device->make_current();
    bands.emplace_back(devices[i], latents, Band{edge(i), edge(i + 1)}, rows.first);
  }
  for (Buffer& run : pinned)
    run = devices[0].device->allocate_pinned(weights.longest_run * frame_bytes);

  // A CPU computes on the thread that queues, and one device takes one thread at a time.
  const bool needs_threads = count > 1 && devices[0].device->is_cpu() && are_distinct(devices);
  const std::launch launch = needs_threads ? std::launch::async : std::launch::deferred;
  std::array<int, 2> lengths{};
  try {
    for (int index = 0; index == 0 || lengths[(index + 1) % 2] > 0; ++index) {
      const int next = index % 2;
      const int ready = 1 - next;
      std::vector<std::future<int>> started;
      started.reserve(count);
      for (BandDecoder& band : bands)
        started.push_back(
            std::async(launch, &BandDecoder::start, &band, next, pinned[next].data(), frame_bytes));
      for (std::future<int>& length : started) lengths[next] = length.get();
      for (const BandDecoder& band : bands) band.await(ready);
      for (int i = 0; i < lengths[ready]; ++i, ++frame.index) {
        frame.rgb = {pinned[ready].as<std::uint8_t>() + i * frame_bytes, frame_bytes};
        if (frame.card >= 0) frame.rgb_on_card = bands[0].rgb(ready, i);
        on_frame(frame);
      }
    }
  } catch (...) {
    for (const DecodingDevice& place : devices) place.device->drain();
    throw;
  }
}

/// Writes `part` over `rows`, fading it in through its first `faded` rows.
void lay_over(const Frame& part, int faded, std::uint8_t* rows) {
  const std::size_t row_bytes = std::size_t{3} * part.width;
  for (std::size_t i = 0; i < faded * row_bytes; ++i) {
    const auto row = static_cast<int>(i / row_bytes);
    rows[i] = static_cast<std::uint8_t>((rows[i] * (faded - row) + part.rgb[i] * row + faded / 2) /
                                        faded);
  }
  std::ranges::copy(part.rgb.subspan(faded * row_bytes), rows + faded * row_bytes);
}

}  // namespace

void decode_strips(std::span<const DecodingDevice> devices, const Latents& latents, int count,
                   const std::function<void(const Strip&)>& on_strip) {
  constexpr int kBlendedTokenRows = 4;
  const DecoderWeights& weights = *devices[0].weights;
  const int height = latents.size()[1] * weights.pixels_per_latent;
  const int pixels_per_token = height / latents.grid()[1];
  const auto edge = [&](int round) { return latents.grid()[1] * round / count; };
  for (int round = 0; round < count; ++round) {
    const int overlap = weights.takes_bands || round == 0
                            ? 0
                            : std::min(kBlendedTokenRows, edge(round) - edge(round - 1));
    const Band rows{(edge(round) - overlap) * pixels_per_token, edge(round + 1) * pixels_per_token};
    const auto take = [&](const Frame& part) {
      on_strip({.part = part,
                .round = round,
                .first_row = rows.first,
                .shared_rows = overlap * pixels_per_token});
    };
    if (weights.takes_bands || count == 1) {
      stream_band(devices, latents, rows, take);
    } else {
      stream_band(devices, latents.strip(edge(round) - overlap, edge(round + 1)),
                  {0, rows.end - rows.first}, take);
    }
  }
}

void stream_frames(std::span<const DecodingDevice> devices, const Latents& latents,
                   const std::function<void(const Frame&)>& on_frame,
                   const DecodingRounds& rounds) {
  const int height = latents.size()[1] * devices[0].weights->pixels_per_latent;
  std::vector<std::vector<std::uint8_t>> video;
  decode_strips(devices, latents, rounds.count, [&](const Strip& strip) {
    const Frame& part = strip.part;
    if (rounds.count == 1) {
      on_frame(part);
    } else {
      const std::size_t row_bytes = std::size_t{3} * part.width;
      if (strip.round == 0) video.emplace_back(height * row_bytes);
      lay_over(part, strip.shared_rows, &video[part.index][strip.first_row * row_bytes]);
      if (strip.round + 1 == rounds.count)
        on_frame({part.index, part.width, height, video[part.index]});
    }
    rounds.on_part(strip.round, part.index);
  });
}

}  // namespace sparsp
