#include "kernels/cuda/cuda_kernels.hpp"

#include <cstdlib>
#include <tuple>

#include "kernels/cuda/attention.hpp"
#include "kernels/cuda/block_selection.hpp"
#include "kernels/cuda/cublas.hpp"
#include "kernels/cuda/cudnn.hpp"
#include "kernels/cuda/driver.hpp"
#include "kernels/cuda/gelu_choice.hpp"
#include "kernels/cuda/guard.hpp"
#include "kernels/cuda/int8.hpp"
#include "kernels/cuda/rows.hpp"
#include "kernels/cuda/summaries.hpp"

namespace sparsp::kernels::cuda {
namespace {

class CudaKernels final : public Kernels {
 public:
  CudaKernels(cudaStream_t stream, int multiprocessors)
      : stream_(stream), multiprocessors_(multiprocessors) {
    cuda::check(cudaMemsetAsync(tickets_.get(), 0, sizeof(unsigned), stream), "clearing memory");
  }

  void launch(const Op& op) override {
    std::visit([this](const auto& args) { this->run(args); }, op);
  }

 private:
  void run(const Matmul& args) {
    if (!cublas_) cublas_ = std::make_unique<Cublas>(stream_, multiprocessors_);
    // The same choice for every size, so that a result does not depend on how rows are shared out.
    if (args.gelu && !fuses_gelu(*cublas_, stream_)) {
      matmul_then_gelu(*cublas_, args, stream_);
    } else {
      cublas_->matmul(args);
    }
  }

  void run(const Convolution& args) {
    // Most ranks never convolve, and cuDNN is slow to load.
    if (!cudnn_) cudnn_ = std::make_unique<Cudnn>(stream_);
    cudnn_->convolve(args);
  }

  void run(const Normalize& args) { cuda::normalize(args, stream_); }
  void run(const Elementwise& args) { cuda::elementwise(args, stream_); }
  void run(const Softmax& args) { cuda::softmax(args, stream_); }
  void run(const FlagNonFinite& args) { cuda::flag_non_finite(args, stream_); }
  void run(const Unpack& args) { cuda::unpack(args, stream_); }
  void run(const MergeDelta& args) { cuda::merge_delta(args, stream_); }
  void run(const Resample& args) { cuda::resample(args, stream_); }
  void run(const MeasureGroups& args) { cuda::measure_groups(args, stream_); }
  void run(const ToRgb& args) { cuda::to_rgb(args.input, args.rgb, stream_); }
  void run(const PackTiles& args) { cuda::pack_tiles(args, stream_); }
  void run(const MergeTiles& args) { cuda::merge_tiles(args, stream_); }
  void run(const AverageRows& args) { cuda::average_rows(args, stream_); }
  void run(const ProbeKeys& args) { cuda::probe_keys(args, stream_); }
  void run(const MeasureKeptMass& args) { measure_kept_mass(args, stream_); }
  void run(const MeasureTiles& args) { measure_tiles(args, stream_); }
  void run(const MeasureCovariance& args) { measure_covariance(args, stream_); }
  void run(const ArrangeSummaries& args) { arrange_summaries(args, stream_); }
  void run(const EstimateMass& args) { estimate_mass(args, stream_); }
  void run(const AttendSummaries& args) { attend_summaries(args, stream_); }
  void run(const ReadQueries& args) { read_queries(args, stream_); }
  void run(const FindBudgets& args) { find_budgets(args, stream_); }
  void run(const SumSamples& args) { sum_samples(args, stream_); }
  void run(const ChooseBudgets& args) { choose_budgets(args, stream_); }
  void run(const SelectBlocks& args) { cuda::select_blocks(args, stream_); }
  void run(const QuantizeRows& args) { quantize_rows(args, stream_); }
  void run(const NormalizeInt8& args) { normalize_int8(args.norm, args.output, stream_); }
  void run(const PackInt8Tiles& args) { pack_int8_tiles(args, stream_); }
  void run(const ConvertInt8Tiles& args) { convert_int8_tiles(args, stream_); }

  void run(const TuneInt8& args) {
    std::ignore = fastest_int8_attention(args.format, stream_, multiprocessors_);
    std::ignore = fastest_int8_matmul(stream_, multiprocessors_);
  }

  void run(const Int8Matmul& args) {
    if (uses_wgmma_ && suits_wgmma(args) && multiprocessors_ >= 2) {
      matmul_int8_wgmma(args, multiprocessors_, stream_);
    } else {
      matmul_int8(args, multiprocessors_, stream_, fastest_int8_matmul(stream_, multiprocessors_));
    }
  }

  void run(const Int8Attention& args) {
    if (uses_wgmma_ && suits_wgmma(args)) {
      attend_int8_wgmma(args, static_cast<unsigned*>(tickets_.get()), multiprocessors_, stream_);
    } else {
      attend_int8(args, stream_, fastest_int8_attention(args.format(), stream_, multiprocessors_));
    }
  }

  void run(const SparseAttention& args) {
    if (args.task_count == 0) return;
    if (args.tiles.int8_inputs != nullptr) {
      run(Int8Attention{args.tiles.int8_inputs, args});
    } else if (args.tiles.type == DType::f32) {
      attend_fp32(args, stream_);
    } else if (uses_wgmma_ && args.tiles.block_size == kWgmmaTileSide &&
               args.tiles.head_size == kWgmmaTileSide) {
      attend_wgmma(args, static_cast<unsigned*>(tickets_.get()), multiprocessors_, stream_);
    } else {
      attend_mma(args, stream_);
    }
  }

  cudaStream_t stream_;
  int multiprocessors_;
  Workspace tickets_ = allocate_workspace(sizeof(unsigned));
  bool uses_wgmma_ = uses_wgmma();
  std::unique_ptr<Cublas> cublas_;
  std::unique_ptr<Cudnn> cudnn_;
};

}  // namespace

LibraryVersions library_versions() {
  const auto widened = [](int version) { return version / 1000 * 10000 + version % 1000 * 10; };
  int driver = 0;
  cudaDriverGetVersion(&driver);
  return {widened(driver), widened(CUDART_VERSION), static_cast<int>(cublasLtGetVersion()),
          static_cast<int>(cudnnGetVersion())};
}

bool uses_wgmma() {
  const char* variable = std::getenv("SPARSP_KERNELS");  // NOLINT(concurrency-mt-unsafe)
  const std::string forced = variable != nullptr ? variable : "";
  if (!forced.empty() && forced != "geforce")
    throw std::runtime_error("SPARSP_KERNELS is \"" + forced + "\"; it takes only geforce");
  return forced.empty() && current_device_attribute(cudaDevAttrComputeCapabilityMajor) == 9 &&
         find_driver_function("cuTensorMapEncodeTiled") != nullptr;
}

std::unique_ptr<Kernels> make_kernels(cudaStream_t stream, int multiprocessors) {
  return std::make_unique<CudaKernels>(stream, multiprocessors);
}

}  // namespace sparsp::kernels::cuda
