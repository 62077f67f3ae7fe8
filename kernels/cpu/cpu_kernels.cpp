#include "kernels/cpu/cpu_kernels.hpp"

#include "kernels/cpu/attention.hpp"
#include "kernels/cpu/block_selection.hpp"
#include "kernels/cpu/guard.hpp"
#include "kernels/cpu/int8.hpp"
#include "kernels/cpu/merge_delta.hpp"
#include "kernels/cpu/onednn.hpp"
#include "kernels/cpu/rows.hpp"
#include "kernels/cpu/summaries.hpp"
#include "kernels/cpu/unpack.hpp"

namespace sparsp::kernels::cpu {
namespace {

class CpuKernels final : public Kernels {
 public:
  void launch(const Op& op) override {
    std::visit([this](const auto& args) { this->run(args); }, op);
  }

 private:
  void run(const Matmul& args) {
    Matmul one = args;
    for (int i = 0; i < args.repeats && args.input.rows > 0; ++i) {
      onednn_.matmul(one);
      for (Matrix* operand : {&one.input, &one.weight, &one.output}) {
        operand->data = operand->at(0, operand->columns);
      }
    }
  }

  void run(const Convolution& args) { onednn_.convolve(args); }
  void run(const Normalize& args) { cpu::normalize(args); }
  void run(const Elementwise& args) { cpu::elementwise(args); }
  void run(const Softmax& args) { cpu::softmax(args); }
  void run(const FlagNonFinite& args) { cpu::flag_non_finite(args); }
  void run(const Unpack& args) { cpu::unpack(args); }
  void run(const MergeDelta& args) { cpu::merge_delta(args); }
  void run(const Resample& args) { cpu::resample(args); }
  void run(const MeasureGroups& args) { cpu::measure_groups(args); }
  void run(const ToRgb& args) { cpu::to_rgb(args.input, args.rgb); }
  void run(const PackTiles& args) { cpu::pack_tiles(args); }
  void run(const SparseAttention& args) {
    args.tiles.int8_inputs != nullptr ? attend_int8({args.tiles.int8_inputs, args})
                                      : cpu::attend(args);
  }
  void run(const MergeTiles& args) { cpu::merge_tiles(args); }
  void run(const AverageRows& args) { cpu::average_rows(args); }
  void run(const ProbeKeys& args) { cpu::probe_keys(args); }
  void run(const MeasureKeptMass& args) { measure_kept_mass(args); }
  void run(const MeasureTiles& args) { measure_tiles(args); }
  void run(const MeasureCovariance& args) { measure_covariance(args); }
  void run(const ArrangeSummaries& args) { arrange_summaries(args); }
  void run(const EstimateMass& args) { estimate_mass(args); }
  void run(const AttendSummaries& args) { attend_summaries(args); }
  void run(const ReadQueries& args) { read_queries(args); }
  void run(const FindBudgets& args) { find_budgets(args); }
  void run(const SumSamples& args) { sum_samples(args); }
  void run(const ChooseBudgets& args) { choose_budgets(args); }
  void run(const SelectBlocks& args) { cpu::select_blocks(args); }
  void run(const QuantizeRows& args) { quantize_rows(args); }
  void run(const NormalizeInt8& args) { normalize_int8(args.norm, args.output); }
  void run(const Int8Matmul& args) { matmul_int8(args); }
  void run(const PackInt8Tiles& args) { pack_int8_tiles(args); }
  void run(const ConvertInt8Tiles& args) { convert_int8_tiles(args); }
  void run(const TuneInt8& /*args*/) {}

  OneDnn onednn_;
};

}  // namespace

std::unique_ptr<Kernels> make_kernels() { return std::make_unique<CpuKernels>(); }

bool supports_bf16() { return OneDnn::supports_bf16(); }

}  // namespace sparsp::kernels::cpu
