#include "pipeline/resident_weights.hpp"

namespace sparsp {

LoadedWeights ResidentWeights::load(int expert, const std::function<void()>& check_cancelled) {
  const Architecture& architecture = model_.architecture;
  const std::vector<Device*> loaders = machinery_.devices.wholes();
  for (const Device* device : loaders) cards_.try_emplace(device->info().card);
  Team(loaders).run([&](int index) {
    OnCard& held = cards_.at(loaders[index]->info().card);
    if (!held.transformer || held.expert != expert) {
      held.transformer.reset();
      held.expert = expert;
      WeightLoader loader(model_.experts[expert], *loaders[index], machinery_.type,
                          check_cancelled);
      held.transformer =
          architecture.load_transformer(loader, machinery_.product_type, architecture.sizes.layers);
      held.transformer->scratch_bytes = loader.size().scratch_bytes;
      loaders[index]->synchronize();
    }
    if (!held.decoder && machinery_.is_first()) {
      WeightLoader loader(model_.vae, *loaders[index], machinery_.type);
      held.decoder = architecture.load_decoder(loader);
    }
  });
  LoadedWeights weights;
  for (const Device* device : machinery_.fabric->devices())
    weights.push_back(device != nullptr ? cards_[device->info().card].transformer.get() : nullptr);
  return weights;
}

std::vector<DecodingDevice> ResidentWeights::decoders() const {
  std::vector<DecodingDevice> all;
  for (Device* device : machinery_.devices.wholes())
    all.push_back({device, cards_.at(device->info().card).decoder.get()});
  return all;
}

}  // namespace sparsp
