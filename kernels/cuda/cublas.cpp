#include "kernels/cuda/cublas.hpp"

#include <bit>

namespace sparsp::kernels::cuda {
namespace {

constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20U;

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw std::runtime_error(std::string("cuBLASLt failed: ") + cublasLtGetStatusString(status));
  }
}

template <typename Value>
void set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name, Value value) {
  check(cublasLtMatmulDescSetAttribute(operation, name, static_cast<const void*>(&value),
                                       sizeof value));
}

template <typename Value>
void set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t name,
         Value value) {
  check(cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof value));
}

std::uint32_t alignment_of(const Matrix& matrix) {
  return 1U << static_cast<unsigned>(
             std::countr_zero(reinterpret_cast<std::uintptr_t>(matrix.data) | 256U));
}

cublasLtEpilogue_t epilogue_of(const Matmul& args) {
  if (args.bias) return args.gelu ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
  return args.gelu ? CUBLASLT_EPILOGUE_GELU : CUBLASLT_EPILOGUE_DEFAULT;
}

}  // namespace

Cublas::Cublas(cudaStream_t stream, int multiprocessors)
    : stream_(stream),
      multiprocessors_(multiprocessors),
      workspace_(allocate_workspace(kWorkspaceBytes)) {
  cublasLtHandle_t handle = nullptr;
  check(cublasLtCreate(&handle));
  handle_.reset(handle);
}

// cuBLAS is column-major, so it sees each matrix transposed and computes weight * input^T.
Cublas::Layout Cublas::layout_of(const Matrix& matrix, int repeats) {
  cublasLtMatrixLayout_t layout = nullptr;
  check(cublasLtMatrixLayoutCreate(&layout, matrix.type == DType::f32 ? CUDA_R_32F : CUDA_R_16BF,
                                   matrix.columns, matrix.rows, matrix.stride));
  Layout owner(layout);
  check(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &repeats,
                                         sizeof repeats));
  check(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                         &matrix.columns, sizeof matrix.columns));
  return owner;
}

Cublas::Product Cublas::prepare(const Matmul& args) const {
  cublasLtMatmulDesc_t operation = nullptr;
  check(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  Product product{decltype(Product::operation)(operation), layout_of(args.weight, args.repeats),
                  layout_of(args.input, args.repeats), layout_of(args.output, args.repeats)};
  set(operation, CUBLASLT_MATMUL_DESC_TRANSA,
      args.weight_is_transposed ? CUBLAS_OP_N : CUBLAS_OP_T);
  set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(args));
  set(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, args.bias.data);
  set(operation, CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, multiprocessors_);

  cublasLtMatmulPreference_t preference = nullptr;
  check(cublasLtMatmulPreferenceCreate(&preference));
  const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(preference);
  set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes);
  // Split sums must stay in fp32.
  set(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(args.weight));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(args.input));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(args.output));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(args.output));
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  check(cublasLtMatmulAlgoGetHeuristic(handle_.get(), operation, product.weight.get(),
                                       product.input.get(), product.output.get(),
                                       product.output.get(), preference, 1, &best, &found));
  if (found == 0) check(CUBLAS_STATUS_NOT_SUPPORTED);
  product.algorithm = best.algo;
  return product;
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
  const Product& product = found->second;
  set(product.operation.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, args.bias.data);
  const float keep = args.accumulate ? 1 : 0;
  check(cublasLtMatmul(handle_.get(), product.operation.get(), &args.scale, args.weight.data,
                       product.weight.get(), args.input.data, product.input.get(), &keep,
                       args.output.data, product.output.get(), args.output.data,
                       product.output.get(), &product.algorithm, workspace_.get(), kWorkspaceBytes,
                       stream_));
}

}  // namespace sparsp::kernels::cuda
