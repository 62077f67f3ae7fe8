#include "kernels/cuda/cublas.hpp"

#include <algorithm>
#include <bit>
#include <span>

namespace sparsp::kernels::cuda {
namespace {

constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20U;

void check_cublas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw std::runtime_error(std::string("cuBLASLt failed: ") + cublasLtGetStatusString(status));
  }
}

template <typename Value>
void set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name, Value value) {
  check_cublas(cublasLtMatmulDescSetAttribute(operation, name, static_cast<const void*>(&value),
                                              sizeof value));
}

template <typename Value>
void set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t name,
         Value value) {
  check_cublas(cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof value));
}

cudaDataType_t type_of(const Matrix& matrix) {
  return matrix.type == DType::f32 ? CUDA_R_32F : CUDA_R_16BF;
}

std::uint32_t alignment_of(const Matrix& matrix) {
  return 1U << static_cast<unsigned>(
             std::countr_zero(reinterpret_cast<std::uintptr_t>(matrix.data) | 256U));
}

cublasLtEpilogue_t epilogue_of(const Matmul& args) {
  if (args.bias) return args.gelu ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
  return args.gelu ? CUBLASLT_EPILOGUE_GELU : CUBLASLT_EPILOGUE_DEFAULT;
}

std::uint16_t cluster_shape_of(const cublasLtMatmulAlgo_t& algorithm) {
  std::uint16_t shape = CUBLASLT_CLUSTER_SHAPE_AUTO;
  std::size_t written = 0;
  cublasLtMatmulAlgoConfigGetAttribute(&algorithm, CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, &shape,
                                       sizeof shape, &written);
  return shape;
}

}  // namespace

Cublas::Cublas(cudaStream_t stream, int multiprocessors)
    : stream_(stream),
      multiprocessors_(multiprocessors),
      workspace_(allocate_workspace(kWorkspaceBytes)) {
  cublasLtHandle_t handle = nullptr;
  check_cublas(cublasLtCreate(&handle));
  handle_.reset(handle);
}

// cuBLAS is column-major, so it sees each matrix transposed and computes weight * input^T.
Cublas::Layout Cublas::layout_of(const Matrix& matrix, int repeats) {
  cublasLtMatrixLayout_t layout = nullptr;
  check_cublas(cublasLtMatrixLayoutCreate(&layout, type_of(matrix), matrix.columns, matrix.rows,
                                          matrix.stride));
  Layout owner(layout);
  check_cublas(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                                                &repeats, sizeof repeats));
  check_cublas(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                                &matrix.columns, sizeof matrix.columns));
  return owner;
}

Cublas::Product Cublas::prepare(const Matmul& args) const {
  cublasLtMatmulDesc_t operation = nullptr;
  check_cublas(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  Product product{decltype(Product::operation)(operation), layout_of(args.weight, args.repeats),
                  layout_of(args.input, args.repeats), layout_of(args.output, args.repeats)};
  set(operation, CUBLASLT_MATMUL_DESC_TRANSA,
      args.weight_is_transposed ? CUBLAS_OP_N : CUBLAS_OP_T);
  set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(args));
  set(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, args.bias.data);
  set(operation, CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, multiprocessors_);

  cublasLtMatmulPreference_t preference = nullptr;
  check_cublas(cublasLtMatmulPreferenceCreate(&preference));
  const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(preference);
  set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes);
  // Split sums must stay in fp32.
  set(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(args.weight));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(args.input));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(args.output));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(args.output));
  constexpr int kChoicesOnSlice = 32;
  std::vector<cublasLtMatmulHeuristicResult_t> choices(is_on_slice_ ? kChoicesOnSlice : 1);
  int found = 0;
  check_cublas(cublasLtMatmulAlgoGetHeuristic(
      handle_.get(), operation, product.weight.get(), product.input.get(), product.output.get(),
      product.output.get(), preference, static_cast<int>(choices.size()), choices.data(), &found));
  if (found == 0) check_cublas(CUBLAS_STATUS_NOT_SUPPORTED);
  for (int i = 0; i < found; ++i) product.algorithms.push_back(choices[i].algo);
  if (is_on_slice_) suit_to_slice(product);
  return product;
}

// cuBLAS does not know that a slice, cut across the chip's groups of multiprocessors, cannot start
// clusters of more than two thread blocks.
void Cublas::suit_to_slice(Product& product) const {
  constexpr std::array<std::uint16_t, 4> kSmall{
      CUBLASLT_CLUSTER_SHAPE_2x1x1, CUBLASLT_CLUSTER_SHAPE_1x2x1, CUBLASLT_CLUSTER_SHAPE_1x1x1,
      CUBLASLT_CLUSTER_SHAPE_AUTO};
  std::deque<cublasLtMatmulAlgo_t> suited;
  for (const cublasLtMatmulAlgo_t& algorithm : product.algorithms) {
    if (std::ranges::count(kSmall, cluster_shape_of(algorithm)) > 0) suited.push_back(algorithm);
  }
  for (const std::uint16_t shape : std::span(kSmall).first(3)) {
    cublasLtMatmulAlgo_t shrunk = product.algorithms[0];
    cublasLtMatmulHeuristicResult_t result{};
    cublasLtMatmulAlgoConfigSetAttribute(&shrunk, CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, &shape,
                                         sizeof shape);
    if (cublasLtMatmulAlgoCheck(handle_.get(), product.operation.get(), product.weight.get(),
                                product.input.get(), product.output.get(), product.output.get(),
                                &shrunk, &result) == CUBLAS_STATUS_SUCCESS) {
      suited.push_back(shrunk);
    }
  }
  if (!suited.empty()) product.algorithms = std::move(suited);
}

void Cublas::matmul(const Matmul& args) {
  if (args.input.rows == 0) return;
  std::vector<std::int64_t> key{epilogue_of(args), args.repeats, args.weight_is_transposed ? 1 : 0};
  for (const Matrix& operand : {args.input, args.weight, args.output}) {
    key.insert(key.end(), {operand.rows, operand.columns, operand.stride,
                           static_cast<std::int64_t>(operand.type), alignment_of(operand)});
  }
  auto found = products_.find(key);
  if (found == products_.end()) found = products_.emplace(key, prepare(args)).first;
  Product& product = found->second;
  set(product.operation.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, args.bias.data);
  const float keep = args.accumulate ? 1 : 0;
  const auto launch = [&] {
    return cublasLtMatmul(handle_.get(), product.operation.get(), &args.scale, args.weight.data,
                          product.weight.get(), args.input.data, product.input.get(), &keep,
                          args.output.data, product.output.get(), args.output.data,
                          product.output.get(), &product.algorithms[0], workspace_.get(),
                          kWorkspaceBytes, stream_);
  };
  cublasStatus_t status = launch();
  for (; status != CUBLAS_STATUS_SUCCESS && product.algorithms.size() > 1; status = launch()) {
    cudaGetLastError();
    product.algorithms.pop_front();
  }
  check_cublas(status);
}

}  // namespace sparsp::kernels::cuda
