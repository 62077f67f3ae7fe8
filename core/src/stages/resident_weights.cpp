#include "stages/resident_weights.hpp"

namespace sparsp {

LoadedWeights ResidentWeights::transformer(int expert, Streaming streaming,
                                           const std::function<void()>& check_cancelled) {
  const Architecture& architecture = model_.architecture;
  const std::vector<Device*> loaders = runtime_.devices.wholes();
  const Arithmetic arithmetic = runtime_.arithmetic;
  const Form wanted{expert, streaming.share, arithmetic.is_int8};
  const auto is_loaded = [](const OnCard& held) { return held.transformer != nullptr; };
  // All at once, since the cards share what lies on the host.
  if (form_ != wanted || !std::ranges::all_of(cards_, is_loaded)) drop_transformer();
  form_ = wanted;
  const auto host = std::make_shared<HostWeights>(streaming.is_from_disk);
  Team(loaders).run([&](int index) {
    OnCard& held = cards_[index];
    if (held.transformer) return;
    WeightLoader loader(model_.experts[expert], *loaders[index], arithmetic.type, check_cancelled);
    loader.rely_on_workspace(streaming.share, architecture.layer_of_weight, host);
    auto loaded =
        architecture.load_transformer(loader, arithmetic.gemm_type(), architecture.sizes.layers);
    loaded->scratch_bytes = loader.scratch_bytes();
    loaded->streamed = loader.streamed_layers();
    if (!loaded->streamed.empty()) loaded->streamed.resize(architecture.sizes.layers);
    loaders[index]->synchronize();
    held.transformer = std::move(loaded);
  });
  LoadedWeights weights;
  for (const Device* device : runtime_.fabric->devices())
    weights.push_back(
        device != nullptr ? cards_[runtime_.devices.card_of(*device)].transformer.get() : nullptr);
  return weights;
}

std::vector<DecodingDevice> ResidentWeights::decoders() {
  const std::vector<Device*> loaders = runtime_.devices.wholes();
  std::vector<DecodingDevice> all(loaders.size());
  Team(loaders).run([&](int index) {
    std::unique_ptr<DecoderWeights>& held = cards_[index].decoder;
    if (!held) {
      WeightLoader loader(model_.vae, *loaders[index], runtime_.arithmetic.type);
      held = model_.architecture.load_decoder(loader);
      loaders[index]->synchronize();
    }
    all[index] = {loaders[index], held.get()};
  });
  return all;
}

void ResidentWeights::drop_transformer() {
  for (OnCard& held : cards_) held.transformer.reset();
}

void ResidentWeights::drop_decoder() {
  for (OnCard& held : cards_) held.decoder.reset();
}

}  // namespace sparsp
