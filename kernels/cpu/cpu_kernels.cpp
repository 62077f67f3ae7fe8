#include "kernels/cpu/cpu_kernels.hpp"

#include "kernels/cpu/attention.hpp"
#include "kernels/cpu/block_selection.hpp"
#include "kernels/cpu/compact_tiles.hpp"
#include "kernels/cpu/merge_delta.hpp"
#include "kernels/cpu/onednn.hpp"
#include "kernels/cpu/rows.hpp"
#include "kernels/cpu/unpack.hpp"

namespace sparsp::kernels::cpu {
namespace {

class CpuKernels final : public Kernels {
 public:
  void matmul(const Matmul& args) override {
    Matmul one = args;
    for (int i = 0; i < args.repeats && args.input.rows > 0; ++i) {
      onednn_.matmul(one);
      for (Matrix* operand : {&one.input, &one.weight, &one.output}) {
        operand->data = operand->at(0, operand->columns);
      }
    }
  }

  void convolve(const Convolution& args) override { onednn_.convolve(args); }
  void normalize(const Normalize& args) override { cpu::normalize(args); }
  void elementwise(const Elementwise& args) override { cpu::elementwise(args); }
  void softmax(const Softmax& args) override { cpu::softmax(args); }
  void flag_non_finite(const FlagNonFinite& args) override { cpu::flag_non_finite(args); }
  void unpack(const Unpack& args) override { cpu::unpack(args); }
  void merge_delta(const MergeDelta& args) override { cpu::merge_delta(args); }
  void resample(const Resample& args) override { cpu::resample(args); }
  void measure_groups(const MeasureGroups& args) override { cpu::measure_groups(args); }
  void to_rgb(const Matrix& input, std::uint8_t* rgb) override { cpu::to_rgb(input, rgb); }
  void pack_tiles(const PackTiles& args) override { cpu::pack_tiles(args); }
  void convert_tiles(const ConvertTiles& args) override { cpu::convert_tiles(args); }
  void attend(const SparseAttention& args) override { cpu::attend(args); }
  void merge_tiles(const MergeTiles& args) override { cpu::merge_tiles(args); }
  void average_rows(const AverageRows& args) override { cpu::average_rows(args); }
  void probe_keys(const ProbeKeys& args) override { cpu::probe_keys(args); }
  void calibrate_levels(const CalibrateLevels& args) override { cpu::calibrate_levels(args); }
  void select_blocks(const SelectBlocks& args) override { cpu::select_blocks(args); }

 private:
  OneDnn onednn_;
};

}  // namespace

std::unique_ptr<Kernels> make_kernels() { return std::make_unique<CpuKernels>(); }

bool supports_bf16() { return OneDnn::supports_bf16(); }

}  // namespace sparsp::kernels::cpu
