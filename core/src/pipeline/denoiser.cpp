#include "pipeline/denoiser.hpp"

#include <future>

#include "transfer/links.hpp"
#include "transfer/staged_transport.hpp"

namespace sparsp {
namespace {

/// One rank's share of the tokens, and what it needs to run them.
struct Worker {
  Worker(const LoadedRank& rank, const TokenOrder& order, std::vector<int> own_tokens)
      : device(*rank.device),
        tokens(std::move(own_tokens)),
        transformer(*rank.weights, device, order.grid, order.block_size, tokens),
        patches(device.tensor(DType::f32, std::ssize(tokens), rank.weights->config.patch_values())),
        velocity(device.tensor(DType::f32, patches.rows, patches.columns)),
        pinned(device.allocate_pinned(patches.bytes())) {}

  void send(std::span<const float> latents) {
    auto* row = pinned.as<float>();
    for (const std::int64_t token : tokens) {
      row = token < 0 ? std::fill_n(row, patches.columns, 0.0F)
                      : std::copy_n(&latents[token * patches.columns], patches.columns, row);
    }
    device.copy(patches.data, pinned.data(), patches.bytes(), Lane::compute);
  }

  void fetch(std::span<float> whole) {
    device.copy(pinned.data(), velocity.data, velocity.bytes(), Lane::compute);
    device.synchronize();
    const float* row = pinned.as<float>();
    for (const std::int64_t token : tokens) {
      if (token >= 0) std::copy_n(row, velocity.columns, &whole[token * velocity.columns]);
      row += velocity.columns;
    }
  }

  Device& device;
  std::vector<int> tokens;
  wan::Transformer transformer;
  Tensor patches;
  Tensor velocity;
  Buffer pinned;
  std::vector<CrossAttention> prompts;
};

std::vector<int> tokens_of(const TokenOrder& order, const std::vector<int>& home, int rank) {
  std::vector<int> tokens;
  for (int block = 0; block < order.blocks(); ++block) {
    if (home[block] != rank) continue;
    tokens.insert(tokens.end(), order.block(block).begin(), order.block(block).end());
    tokens.resize(round_up(count_of(tokens), order.block_size), -1);
  }
  return tokens;
}

std::vector<Device*> devices_of(std::span<const LoadedRank> ranks) {
  std::vector<Device*> devices;
  std::ranges::transform(ranks, std::back_inserter(devices), &LoadedRank::device);
  return devices;
}

}  // namespace

/// Ranks that run the passes from `first_pass` on together.
class Denoiser::Group {
 public:
  Group(std::span<const LoadedRank> ranks, const Pattern& pattern, const AttentionShape& shape,
        const DenoiserOptions& options, const RankGroup& layout,
        std::span<const std::vector<float>> prompts, int first_pass)
      : pattern_(pattern),
        first_rank_(layout.first_rank),
        first_pass_(first_pass),
        team_(devices_of(ranks)),
        transport_(make_staged_transport(team_)),
        attention_(team_, *transport_,
                   {shape, pattern.order.block_lengths(), layout.topology, options.strategy,
                    layout.home, options.on_schedule}),
        workers_(ranks.size()) {
    team_.run([&](int rank) {
      workers_[rank] = std::make_unique<Worker>(ranks[rank], pattern.order,
                                                tokens_of(pattern.order, layout.home, rank));
      for (const std::vector<float>& states : prompts) {
        workers_[rank]->prompts.push_back(workers_[rank]->transformer.prepare_prompt(states));
      }
    });
  }

  void predict(int step, float timestep, std::span<const float> latents,
               std::span<std::vector<float>> velocities,
               const std::function<void()>& check_cancelled) {
    team_.run([&](int rank) {
      Worker& worker = *workers_[rank];
      const auto attend = [&](int layer, const Projections& projections, const Matrix& output) {
        check_cancelled();
        attention_.attend(rank, pattern_.rule(step, layer), projections, output);
      };
      worker.send(latents);
      for (int pass = 0; pass < count_of(worker.prompts); ++pass) {
        worker.transformer.predict(worker.patches, timestep, worker.prompts[pass], attend,
                                   worker.velocity);
        worker.fetch(velocities[first_pass_ + pass]);
      }
    });
  }

  [[nodiscard]] const AttentionTotals& totals() const { return attention_.totals(); }

  void add_traffic(Report& report) const {
    for (int from = 0; from < team_.size(); ++from) {
      for (int to = 0; to < team_.size(); ++to) {
        report.traffic[first_rank_ + from][first_rank_ + to] =
            transport_->bytes_moved(Cargo::tiles, from, to);
        report.mask_bytes += transport_->bytes_moved(Cargo::mask_data, from, to);
      }
    }
  }

 private:
  const Pattern& pattern_;
  int first_rank_;
  int first_pass_;
  Team team_;
  std::unique_ptr<Transport> transport_;
  DistributedAttention attention_;
  std::vector<std::unique_ptr<Worker>> workers_;
};

Denoiser::Denoiser(std::span<const LoadedRank> ranks, const Pattern& pattern,
                   const VideoShape& shape, const std::vector<std::vector<float>>& prompts,
                   DenoiserOptions options)
    : options_(std::move(options)), velocities_(prompts.size()), ranks_(count_of(ranks)) {
  const wan::TransformerConfig& config = ranks[0].weights->config;
  const PassShape pass =
      pass_shape(config.heads, config.head_size, config.layers, config.mlp_width,
                 pattern.order.block_size, ranks[0].weights->patch_in.weight.type);
  const Topology topology = topology_of(devices_of(ranks));
  const std::vector<RankGroup> layouts =
      arrange_ranks(typical_masks(pattern, shape), pass, topology, options_.strategy,
                    prompts.size() == 2, !depends_on_data(pattern, shape));
  const int passes = count_of(prompts) / count_of(layouts);
  for (const RankGroup& layout : layouts) {
    const int first_pass = count_of(groups_) * passes;
    groups_.push_back(std::make_unique<Group>(
        ranks.subspan(layout.first_rank, layout.topology.ranks.size()), pattern, pass.attention,
        options_, layout, std::span(prompts).subspan(first_pass, passes), first_pass));
  }
}

Denoiser::~Denoiser() = default;

std::span<std::vector<float>> Denoiser::predict(int step, float timestep,
                                                std::span<const float> latents) {
  for (std::vector<float>& velocity : velocities_) velocity.resize(latents.size());
  std::vector<std::future<void>> running;
  running.reserve(groups_.size());
  for (const auto& group : groups_) {
    running.push_back(std::async(std::launch::async, [&] {
      group->predict(step, timestep, latents, velocities_, options_.check_cancelled);
    }));
  }
  for (std::future<void>& group : running) group.get();
  return velocities_;
}

void Denoiser::describe(Report& report) const {
  report.traffic.assign(ranks_, std::vector<std::uint64_t>(ranks_));
  report.guidance_split = groups_.size() > 1;
  AttentionTotals all;
  for (const auto& group : groups_) {
    group->add_traffic(report);
    all.add(group->totals());
  }
  report.planned_bytes = all.planned_bytes;
  report.density = all.density / all.calls;
  if (all.measured_heads > 0) {
    report.mean_kept_mass = all.kept_mass / all.measured_heads;
    report.lowest_kept_mass = all.lowest_kept_mass;
  }
}

}  // namespace sparsp
