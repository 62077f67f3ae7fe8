#include "kernels/cuda/cuda_kernels.hpp"

#include <cstdlib>

#include "kernels/cuda/attention.hpp"
#include "kernels/cuda/block_selection.hpp"
#include "kernels/cuda/cublas.hpp"
#include "kernels/cuda/cudnn.hpp"
#include "kernels/cuda/rows.hpp"

namespace sparsp::kernels::cuda {
namespace {

/// The variable lets Hopper test and time the kernel of other cards.
bool uses_wgmma() {
  const char* variable = std::getenv("SPARSP_ATTENTION_KERNEL");  // NOLINT(concurrency-mt-unsafe)
  const std::string forced = variable != nullptr ? variable : "";
  if (!forced.empty() && forced != "mma")
    throw std::runtime_error("SPARSP_ATTENTION_KERNEL is \"" + forced + "\"; it takes only mma");
  return forced.empty() && current_device_attribute(cudaDevAttrComputeCapabilityMajor) == 9;
}

class CudaKernels final : public Kernels {
 public:
  CudaKernels(cudaStream_t stream, int multiprocessors)
      : stream_(stream), multiprocessors_(multiprocessors) {
    cuda::check(cudaMemsetAsync(tickets_.get(), 0, sizeof(unsigned), stream), "clearing memory");
  }

  void matmul(const Matmul& args) override {
    if (!cublas_) cublas_ = std::make_unique<Cublas>(stream_, multiprocessors_);
    cublas_->matmul(args);
  }

  void convolve(const Convolution& args) override {
    // Most ranks never convolve, and cuDNN is slow to load.
    if (!cudnn_) cudnn_ = std::make_unique<Cudnn>(stream_);
    cudnn_->convolve(args);
  }

  void normalize(const Normalize& args) override { cuda::normalize(args, stream_); }
  void elementwise(const Elementwise& args) override { cuda::elementwise(args, stream_); }
  void softmax(const Softmax& args) override { cuda::softmax(args, stream_); }
  void flag_non_finite(const FlagNonFinite& args) override { cuda::flag_non_finite(args, stream_); }
  void unpack(const Unpack& args) override { cuda::unpack(args, stream_); }
  void merge_delta(const MergeDelta& args) override { cuda::merge_delta(args, stream_); }
  void resample(const Resample& args) override { cuda::resample(args, stream_); }
  void measure_groups(const MeasureGroups& args) override { cuda::measure_groups(args, stream_); }
  void to_rgb(const Matrix& input, std::uint8_t* rgb) override {
    cuda::to_rgb(input, rgb, stream_);
  }
  void pack_tiles(const PackTiles& args) override { cuda::pack_tiles(args, stream_); }
  void convert_tiles(const ConvertTiles& args) override { cuda::convert_tiles(args, stream_); }
  void merge_tiles(const MergeTiles& args) override { cuda::merge_tiles(args, stream_); }
  void average_rows(const AverageRows& args) override { cuda::average_rows(args, stream_); }
  void probe_keys(const ProbeKeys& args) override { cuda::probe_keys(args, stream_); }
  void calibrate_levels(const CalibrateLevels& args) override {
    cuda::calibrate_levels(args, stream_);
  }
  void select_blocks(const SelectBlocks& args) override { cuda::select_blocks(args, stream_); }

  void attend(const SparseAttention& args) override {
    if (args.task_count == 0) return;
    round_tiles(args, stream_);
    if (args.tiles.type == DType::f32) {
      attend_fp32(args, stream_);
    } else if (uses_wgmma_ && args.tiles.block_size == kWgmmaTileSide &&
               args.tiles.head_size == kWgmmaTileSide) {
      attend_wgmma(args, static_cast<unsigned*>(tickets_.get()), multiprocessors_, stream_);
    } else {
      attend_mma(args, stream_);
    }
  }

 private:
  cudaStream_t stream_;
  int multiprocessors_;
  Workspace tickets_ = allocate_workspace(sizeof(unsigned));
  bool uses_wgmma_ = uses_wgmma();
  std::unique_ptr<Cublas> cublas_;
  std::unique_ptr<Cudnn> cudnn_;
};

}  // namespace

std::unique_ptr<Kernels> make_kernels(cudaStream_t stream, int multiprocessors) {
  return std::make_unique<CudaKernels>(stream, multiprocessors);
}

}  // namespace sparsp::kernels::cuda
