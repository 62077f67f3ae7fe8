#include "sparsp/transformer_pass.hpp"

#include <fmt/ranges.h>

#include <bit>
#include <mutex>

#include "bindings.hpp"
#include "support/require.hpp"

namespace sparsp::python {
namespace {

using Bytes = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Floats = nb::ndarray<float, nb::c_contig>;
/// As the fields of PassTensors, from `audio_timestep` on.
using GivenSound = std::tuple<float, Floats, Floats, std::optional<Floats>, std::optional<Floats>,
                              std::optional<Bytes>>;
/// As the fields of WeightTensor and WeightSource.
using GivenTensor = std::tuple<std::string, std::string, std::vector<std::int64_t>, Bytes>;
using GivenSource =
    std::tuple<std::optional<std::filesystem::path>, std::vector<GivenTensor>, std::string, double>;

std::vector<WeightSource> sources_from(const std::vector<GivenSource>& given) {
  std::vector<WeightSource> sources;
  for (const auto& [file, tensors, config, strength] : given) {
    WeightSource& source =
        sources.emplace_back(WeightSource{file.value_or(""), {}, config, strength});
    for (const auto& [name, type, shape, bytes] : tensors)
      source.tensors.push_back(
          {name, type, shape, std::as_bytes(std::span(bytes.data(), bytes.size()))});
  }
  return sources;
}

/// -1 takes any size.
void require_shape(const char* name, const Floats& tensor,
                   const std::vector<std::int64_t>& wanted) {
  const std::span shape(tensor.shape_ptr(), tensor.ndim());
  require(std::ranges::equal(shape, wanted,
                             [](std::int64_t size, std::int64_t one) {
                               return size <= INT32_MAX && (one < 0 || size == one);
                             }),
          "{} has the shape [{}], but must have [{}], where -1 is any size", name,
          fmt::join(shape, ", "), fmt::join(wanted, ", "));
}

class Pass {
 public:
  /// The transformer, and then its LoRAs.
  Pass(std::vector<GivenSource> weights, const Options& options) : weights_(std::move(weights)) {
    const RunSettings settings = settings_from(options, {"speed", "sparsity", "strategy"});
    const std::vector<WeightSource> sources = sources_from(weights_);
    const nb::gil_scoped_release released;
    pass_ =
        std::make_unique<TransformerPass>(sources.at(0), std::span(sources).subspan(1), settings);
  }

  [[nodiscard]] const TransformerInfo& info() const { return pass_->info(); }

  void run(const Floats& latents, const Floats& timesteps, const Floats& text,
           const std::optional<Floats>& image, const Floats& prediction, std::uintptr_t stream,
           std::pair<int, int> step, const nb::callable& poll,
           const std::optional<GivenSound>& sound) {
    require_shape("latents", latents, {-1, info().input_channels, -1, -1, -1});
    const auto size = [&](int axis) { return static_cast<int>(latents.shape(axis)); };
    require_shape("timesteps", timesteps, {size(0), size(2)});
    require_shape("text", text, {size(0), -1, info().text_width});
    require(!image || info().image_width > 0, "this transformer takes no image states");
    if (image) require_shape("image", *image, {size(0), -1, info().image_width});
    require_shape("prediction", prediction,
                  {size(0), info().output_channels, size(2), size(3), size(4)});
    PassTensors tensors{
        .batch = size(0),
        .frames = size(2),
        .rows = size(3),
        .columns = size(4),
        .latents = latents.data(),
        .timesteps = timesteps.data(),
        .text_tokens = static_cast<int>(text.shape(1)),
        .text = text.data(),
        .image_tokens = image ? static_cast<int>(image->shape(1)) : 0,
        .image = image ? image->data() : nullptr,
        .prediction = prediction.data(),
        .card = latents.device_type() == nb::device::cuda::value ? latents.device_id() : -1,
        .stream = std::bit_cast<void*>(stream),
        .step = step.first,
        .steps = step.second};
    if (sound) add_sound(*sound, tensors);
    run_interruptibly(
        [&](const std::function<bool()>& should_cancel) {
          const std::scoped_lock lock(mutex_);
          pass_->run(tensors, should_cancel);
        },
        [&] { poll(); });
  }

  void unload() {
    const nb::gil_scoped_release released;
    const std::scoped_lock lock(mutex_);
    pass_->unload();
  }

 private:
  void add_sound(const GivenSound& sound, PassTensors& tensors) const {
    const auto& [timestep, audio, prediction, first, last, shows_picture] = sound;
    require(info().audio_channels > 0, "this transformer takes no audio");
    require_shape("audio", audio, {2, -1, info().audio_channels});
    const auto keyframe = [&](const std::optional<Floats>& frame) -> const float* {
      if (frame)
        require_shape("a keyframe", *frame, {info().input_channels, tensors.rows, tensors.columns});
      return frame ? frame->data() : nullptr;
    };
    require(!shows_picture || std::cmp_equal(shows_picture->size(), tensors.text_tokens),
            "shows_picture must have a value for each token of the text");
    tensors.audio_steps = static_cast<int>(audio.shape(1));
    tensors.audio_timestep = timestep;
    tensors.audio = audio.data();
    tensors.audio_prediction = prediction.data();
    tensors.first_keyframe = keyframe(first);
    tensors.last_keyframe = keyframe(last);
    tensors.shows_picture = shows_picture ? shows_picture->data() : nullptr;
  }

  std::vector<GivenSource> weights_;  ///< They keep the tensors alive.
  std::mutex mutex_;
  std::unique_ptr<TransformerPass> pass_;
};

}  // namespace

void bind_pass(nb::module_& module) {
  nb::class_<Pass>(module, "Pass")
      .def(nb::init<std::vector<GivenSource>, const Options&>())
      .def_prop_ro("output_channels", [](const Pass& pass) { return pass.info().output_channels; })
      .def_prop_ro("warnings", [](const Pass& pass) { return pass.info().warnings; })
      .def("run", &Pass::run, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("unload", &Pass::unload);
}

}  // namespace sparsp::python
