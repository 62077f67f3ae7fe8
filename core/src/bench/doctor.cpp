#include <fmt/core.h>

#include <cmath>

#include "bench/bench_tools.hpp"
#include "bench/specimens.hpp"
#include "device/card_support.hpp"
#include "device/cpu_device.hpp"
#include "device/cuda_device.hpp"
#include "platform/environment.hpp"
#include "sparsp/links.hpp"
#include "sparsp/names.hpp"
#include "support/strings.hpp"
#include "support/units.hpp"

namespace sparsp {
namespace {

constexpr Arithmetic kExact{DType::f32, false};
constexpr const char* kGuardedSpecimen = "auto:keep=0.4,block=128";

class Doctor {
 public:
  Doctor(Hardware hardware, std::function<void(const Finding&)> on_finding)
      : hardware_(std::move(hardware)), on_finding_(std::move(on_finding)) {
    constexpr double kPatienceSeconds = 20;
    hardware_.timeout_seconds = kPatienceSeconds;
  }

  void run() {
    describe_software();
    std::size_t cards = 0;
    check("devices", [&] {
      const OpenDevices devices = open_devices(hardware_.device, {});
      cards = devices.ranks.size();
      for (Device* device : devices.wholes()) check_kernels(*device);
      return fmt::format("{} opened", cards);
    });
    if (cards == 0) return;
    // One card has no routes, but two slices of it try the same code.
    Hardware several = hardware_;
    several.ranks = std::max<int>(2, static_cast<int>(cards));
    check("links", [&] { return describe_links(survey_links(several)); });
    check("routes", [&] {
      const Runtime runtime(several);
      check_routes(runtime);
      return describe_ranks(runtime);
    });
  }

 private:
  void check(const std::string& name, const std::function<std::string()>& work) const {
    Finding finding{name};
    try {
      finding.result = work();
    } catch (const std::exception& error) {
      finding = {name,
                 replace_all(replace_all(error.what(), state_folder().string(), "$XDG_STATE_HOME"),
                             home_folder().string() + "/", "~/"),
                 true};
    }
    on_finding_(finding);
  }

  void compare(const std::string& name, double limit,
               const std::function<std::vector<float>()>& work,
               const std::function<std::vector<float>()>& reference) const {
    check(name, [&] {
      const std::vector<float> expected = reference();
      const std::vector<float> found = work();
      double error = 0;
      double size = 0;
      for (std::size_t i = 0; i < expected.size(); ++i) {
        error += std::pow(found.at(i) - expected[i], 2);
        size += std::pow(expected[i], 2);
      }
      const std::string text =
          fmt::format("{:.2g}% from the CPU's fp32", 100 * std::sqrt(error / size));
      if (std::sqrt(error / size) <= limit) return text;
      throw std::runtime_error(fmt::format("{}, where {:g}% is the limit", text, 100 * limit));
    });
  }

  void compare_run(const std::string& name, const Fabric& fabric, const SpecimenPass& pass,
                   bool is_whole_pass = false) {
    const auto run = is_whole_pass ? specimen_pass : specimen_attention;
    const bool is_exact = !pass.arithmetic.is_int8 && pass.arithmetic.type == DType::f32;
    compare(
        name,
        is_exact        ? 1e-3
        : is_whole_pass ? kSpecimenPassLimit
                        : kSpecimenAttentionLimit,
        [&] { return run(fabric, pass); },
        [&] {
          std::vector<float>& known = references_[{is_whole_pass, pass.sparsity}];
          if (known.empty())
            known = run(Fabric({cpu_[0].get()}, TransportKind::staged),
                        {pass.head_size, pass.sparsity, kExact});
          return known;
        });
  }

  void describe_software() const {
    const kernels::LibraryVersions versions = library_versions();
    on_finding_({"SparSP", SPARSP_VERSION});
    if (versions.runtime > 0) {
      on_finding_(
          {"CUDA", fmt::format("built with {}, driver for {}, cuBLAS {}, cuDNN {}",
                               format_version(versions.runtime), format_version(versions.driver),
                               format_version(versions.cublas), format_version(versions.cudnn))});
    }
    const CardSearch search = find_cards();
    for (const Card& card : search.usable) {
      on_finding_({fmt::format("cuda:{}", card.index),
                   fmt::format("{}, sm_{}, {} SMs, {}", card.name, card.capability,
                               card.multiprocessors, format_bytes(card.memory_bytes))});
    }
    if (!search.obstacle.empty())
      on_finding_({"a card that is not used", search.obstacle,
                   has_nvidia_driver() && search.usable.empty()});
  }

  void check_kernels(Device& device) {
    const std::string card =
        device.info().card < 0 ? "cpu" : fmt::format("cuda:{}", device.info().card);
    device.timeout().seconds = hardware_.timeout_seconds.value_or(0);
    const Fabric alone({&device}, TransportKind::staged);
    const DType usual = choose_type(device, Precision::automatic);
    for (const Arithmetic arithmetic :
         {kExact, Arithmetic{usual, false}, Arithmetic{usual, true}}) {
      if (device.is_cpu() && !arithmetic.is_int8) continue;  // it is the reference
      const std::string name = fmt::format("{}, {}, ", card, name_of(arithmetic.precision()));
      compare_run(name + "a pass", alone, {128, kGuardedSpecimen, arithmetic}, true);
      compare_run(name + "dense", alone, {128, "dense:block=128", arithmetic});
      compare_run(name + "auto", alone, {128, kGuardedSpecimen, arithmetic});
      compare_run(name + "top-p, small tiles", alone,
                  {64, "top-p:p=0.99,dense-layers=0", arithmetic});
      compare_run(name + "spatial-temporal", alone, {64, "svg:dense-layers=0", arithmetic});
    }
    compare(
        card + ", decoding", 0.03, [&] { return specimen_frames(device, usual); },
        [&] { return specimen_frames(*cpu_[0], DType::f32); });
    compare(
        card + ", loading", 1e-4, [&] { return specimen_loading(device); },
        [&] { return specimen_loading(*cpu_[0]); });
    if (device.is_cpu()) return;
    for (const Precision precision : {Precision::int8, Precision::bf16}) {
      check(fmt::format("{}, {}, a layer of Wan 1.3B", card, name_of(precision)), [&] {
        const std::string model = "wan-1.3b-480p";
        const BenchResult result =
            bench_step({.model = model,
                        .workload = describe_workload(model, {.sparsity = "auto:keep=0.1"}),
                        .hardware = {.device = fmt::format("cuda:{}", device.info().cuda_index),
                                     .ranks = 1,
                                     .precision = precision},
                        .layers = kTimedLayers,
                        .skips_rivals = true});
        return format_seconds(result.rows[0].figures[0].value / kTimedLayers) +
               " at 480p, with 10% kept";
      });
    }
  }

  [[nodiscard]] std::string describe_links(const LinkSurvey& survey) const {
    for (const PairLink& pair : survey.pairs) {
      on_finding_({fmt::format("rank {} to {}", pair.from, pair.to),
                   fmt::format("through {}; staged {:.1f} GB/s; peer {}", pair.path,
                               pair.staged_bytes_per_second / 1e9,
                               pair.peer == PeerAccess::works
                                   ? fmt::format("{:.1f} GB/s", pair.peer_bytes_per_second / 1e9)
                                   : name_of(pair.peer))});
    }
    std::string text;
    for (const RankSpeed& rank : survey.topology.ranks)
      text += fmt::format("{:.1f}, ", rank.link_bytes_per_second / 1e9);
    return text + "in GB/s each way";
  }

  void check_routes(const Runtime& runtime) {
    const Arithmetic arithmetic{runtime.arithmetic.type, !runtime.devices.whole->is_cpu()};
    for (const auto& [name, strategy] : names_like(Strategy()))
      compare_run(fmt::format("strategy {}", name), *runtime.fabric,
                  {128, kGuardedSpecimen, arithmetic, strategy}, strategy == Strategy::gather);
    if (const auto nccl = nccl_beside(runtime))
      compare_run("transport nccl", *nccl, {128, kGuardedSpecimen, arithmetic});
  }

  static constexpr int kTimedLayers = 4;

  Hardware hardware_;
  std::function<void(const Finding&)> on_finding_;
  Devices cpu_ = open_cpu(1);
  std::map<std::pair<bool, std::string>, std::vector<float>> references_;
};

}  // namespace

void examine_hardware(const Hardware& hardware,
                      const std::function<void(const Finding&)>& on_finding) {
  const KeepCurrentCard keeper;
  Doctor(hardware, on_finding).run();
}

}  // namespace sparsp
