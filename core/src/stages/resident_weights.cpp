#include "stages/resident_weights.hpp"

namespace sparsp {

NextExpert::Load ResidentWeights::loader_of(int expert, const Streaming& streaming) const {
  // The cards share what lies on the host.
  return [this, expert, streaming, host = std::make_shared<HostWeights>(streaming.is_from_disk)](
             int card,
             const std::function<void()>& before_each) -> std::unique_ptr<TransformerWeights> {
    const std::optional<double> share = streaming.shares[card];
    if (!share) return nullptr;
    const Architecture& architecture = model_.architecture;
    const Arithmetic arithmetic = runtime_.arithmetic;
    Device& device = *runtime_.devices.wholes()[card];
    WeightLoader loader(model_.experts[expert], device, arithmetic.type, before_each);
    loader.rely_on_workspace(*share, architecture.layer_of_weight, host);
    auto loaded =
        architecture.load_transformer(loader, arithmetic.gemm_type(), architecture.sizes.layers);
    loaded->scratch_bytes = loader.scratch_bytes();
    loaded->streamed_share = *share;
    loaded->streamed = loader.streamed_layers();
    if (!loaded->streamed.empty()) loaded->streamed.resize(architecture.sizes.layers);
    device.synchronize();
    return loaded;
  };
}

LoadedWeights ResidentWeights::transformer(const Fabric& fabric, int expert,
                                           const Streaming& streaming,
                                           const std::function<void()>& check_cancelled) {
  const Form wanted = form_of(expert, streaming);
  if (next_ && next_form_ == wanted) {
    form_.reset();
    const std::unique_ptr<NextExpert> next = std::move(next_);
    if (next->replace(transformers_, check_cancelled)) form_ = wanted;
  }
  if (form_ != wanted || (next_ && next_->has_freed())) {
    drop_transformer();
    const NextExpert::Load load = loader_of(expert, streaming);
    // The other cards may be at work on videos of their own.
    std::vector<Device*> loaders = runtime_.devices.wholes();
    for (std::size_t card = 0; card < loaders.size(); ++card) {
      if (!streaming.shares[card]) loaders[card] = nullptr;
    }
    Team(loaders).run([&](int card) { transformers_[card] = load(card, check_cancelled); });
    form_ = wanted;
  }
  LoadedWeights weights;
  for (const Device* device : fabric.devices())
    weights.push_back(device != nullptr ? transformers_[runtime_.devices.card_of(*device)].get()
                                        : nullptr);
  return weights;
}

void ResidentWeights::prefetch(const Fabric& fabric, int expert, const Streaming& streaming,
                               const std::vector<std::size_t>& spare_bytes) {
  std::vector<NextExpert::Place> places;
  for (Device* whole : runtime_.devices.wholes()) {
    const auto is_on_it = [&](const Device* rank) {
      return rank != nullptr && rank->info().card == whole->info().card;
    };
    places.push_back({whole, transformers_[places.size()].get(), spare_bytes[places.size()],
                      static_cast<int>(std::ranges::count_if(fabric.devices(), is_on_it))});
  }
  next_form_ = form_of(expert, streaming);
  next_ = std::make_unique<NextExpert>(places, loader_of(expert, streaming));
}

void ResidentWeights::free_layer(const Device& rank, int layer) {
  if (next_) next_->free_layer(runtime_.devices.card_of(rank), layer);
}

void ResidentWeights::between_loads(const std::function<void()>& work) {
  next_ ? next_->while_paused(work) : work();
}

void ResidentWeights::stop_prefetching() {
  if (next_ && next_->has_freed()) form_.reset();
  next_.reset();
}

std::vector<DecodingDevice> ResidentWeights::decoders(const std::vector<int>& cards) {
  std::vector<Device*> loaders;
  loaders.reserve(cards.size());
  for (const int card : cards) loaders.push_back(runtime_.devices.wholes()[card]);
  if (!holds_decoders(cards)) {
    Team(loaders).run([&](int index) {
      std::unique_ptr<DecoderWeights>& held = decoders_[cards[index]];
      if (held) return;
      WeightLoader loader(model_.vae, *loaders[index], runtime_.arithmetic.type);
      held = model_.architecture.load_decoder(loader);
      loaders[index]->synchronize();
    });
  }
  std::vector<DecodingDevice> all(loaders.size());
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = {loaders[i], decoders_[cards[i]].get()};
  return all;
}

void ResidentWeights::drop_transformer() {
  next_.reset();
  form_.reset();
  for (auto& held : transformers_) held.reset();
}

void ResidentWeights::drop_decoder() {
  for (auto& held : decoders_) held.reset();
}

}  // namespace sparsp
