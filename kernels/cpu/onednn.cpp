#include "kernels/cpu/onednn.hpp"

#include <omp.h>

#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>
#include <vector>

namespace sparsp::kernels::cpu {
namespace {

using dnnl::memory;
using Layout = memory::desc;
using Tag = memory::format_tag;

memory::data_type type_of(const Matrix& matrix) {
  return matrix.type == DType::f32 ? memory::data_type::f32 : memory::data_type::bf16;
}

Layout layout_of(const Matrix& matrix) {
  return {{matrix.rows, matrix.columns}, type_of(matrix), memory::dims{matrix.stride, 1}};
}

struct Operands {
  Layout input;
  Layout weight;
  Layout bias;
  Layout output;
};

// Debian 12 has oneDNN 2 and Ubuntu 24.04 has 3, which dropped the operation descriptors.
#if DNNL_VERSION_MAJOR >= 3
void append(dnnl::post_ops& steps, dnnl::algorithm function, float alpha = 0) {
  steps.append_eltwise(function, alpha, 0);
}

template <typename Primitive, typename... Arguments>
auto describe(const dnnl::engine& engine, const dnnl::primitive_attr& attributes,
              const Arguments&... arguments) {
  return typename Primitive::primitive_desc(engine, arguments..., attributes);
}
#else
void append(dnnl::post_ops& steps, dnnl::algorithm function, float alpha = 0) {
  steps.append_eltwise(1, function, alpha, 0);
}

template <typename Primitive, typename... Arguments>
auto describe(const dnnl::engine& engine, const dnnl::primitive_attr& attributes,
              const Arguments&... arguments) {
  return typename Primitive::primitive_desc(typename Primitive::desc(arguments...), attributes,
                                            engine);
}
#endif

dnnl::primitive_attr attributes_for(float scale, bool gelu, bool accumulate) {
  dnnl::post_ops steps;
  if (scale != 1) append(steps, dnnl::algorithm::eltwise_linear, scale);
  if (gelu) append(steps, dnnl::algorithm::eltwise_gelu_tanh);
  if (accumulate) steps.append_sum(1);
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(steps);
  // The library's own scratchpad belongs to the thread that made the primitive.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

struct Compiled {
  dnnl::primitive primitive;
  Layout weight;
  Layout scratchpad;
};

template <typename Primitive, typename... Arguments>
Compiled compile(const dnnl::engine& engine, const dnnl::primitive_attr& attributes,
                 const Arguments&... arguments) {
  // oneDNN crashes if it cannot map its code, as under `ulimit -v`. This throws first.
  constexpr std::size_t kRoomForCode = 256U << 20U;
  void* volatile room = ::operator new(kRoomForCode);
  ::operator delete(room);
  const auto description = describe<Primitive>(engine, attributes, arguments...);
  return {Primitive(description), description.weights_desc(), description.scratchpad_desc()};
}

std::vector<double> key_of(std::initializer_list<Matrix> operands,
                           std::initializer_list<double> options) {
  std::vector<double> key(options);
  key.push_back(omp_get_max_threads());
  for (const Matrix& operand : operands) {
    for (const std::int64_t value :
         {operand.rows, operand.columns, operand.stride, static_cast<std::int64_t>(operand.type)}) {
      key.push_back(static_cast<double>(value));
    }
  }
  return key;
}

}  // namespace

struct OneDnn::State {
  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream{engine};
  std::map<std::vector<double>, Compiled> compiled;
  memory scratchpad;
  memory blocked_weight;

  memory borrow(memory& storage, const Layout& layout) const {
    if (!storage || storage.get_desc().get_size() < layout.get_size()) storage = {layout, engine};
    return {layout, engine, storage.get_data_handle()};
  }

  template <typename Compile>
  const Compiled& find(const std::vector<double>& key, const Compile& make) {
    auto found = compiled.find(key);
    if (found == compiled.end()) found = compiled.emplace(key, make()).first;
    return found->second;
  }

  template <typename Args>
  void run(const Compiled& entry, const Operands& layouts, const Args& args) {
    memory weight(layouts.weight, engine, args.weight.data);
    if (entry.weight != layouts.weight) {
      // Cheap beside the product, and it leaves one plain copy of the weights for all ranks.
      memory blocked = borrow(blocked_weight, entry.weight);
      dnnl::reorder(weight, blocked).execute(stream, weight, blocked);
      weight = blocked;
    }
    std::unordered_map<int, memory> operands{
        {DNNL_ARG_SRC, {layouts.input, engine, args.input.data}},
        {DNNL_ARG_WEIGHTS, weight},
        {DNNL_ARG_DST, {layouts.output, engine, args.output.data}},
        {DNNL_ARG_SCRATCHPAD, borrow(scratchpad, entry.scratchpad)}};
    if (args.bias) operands.emplace(DNNL_ARG_BIAS, memory(layouts.bias, engine, args.bias.data));
    entry.primitive.execute(stream, operands);
    stream.wait();
  }
};

OneDnn::OneDnn() : state_(std::make_unique<State>()) {}
OneDnn::~OneDnn() = default;

void OneDnn::matmul(const Matmul& args) {
  const Matrix& weight = args.weight;
  const Operands layouts{
      layout_of(args.input),
      args.weight_is_transposed
          ? layout_of(weight)
          : Layout({weight.columns, weight.rows}, type_of(weight), memory::dims{1, weight.stride}),
      args.bias ? layout_of(args.bias.reshaped(1, args.bias.columns)) : Layout(),
      layout_of(args.output)};
  const auto key = key_of({args.input, weight, args.bias, args.output},
                          {args.scale, args.gelu ? 1.0 : 0.0, args.accumulate ? 1.0 : 0.0,
                           args.weight_is_transposed ? 1.0 : 0.0});
  const Compiled& entry = state_->find(key, [&] {
    return compile<dnnl::matmul>(state_->engine,
                                 attributes_for(args.scale, args.gelu, args.accumulate),
                                 layouts.input, layouts.weight, layouts.bias, layouts.output);
  });
  state_->run(entry, layouts, args);
}

void OneDnn::convolve(const Convolution& args) {
  const auto type = type_of(args.input);
  const auto [frames, rows, columns] = args.kernel;
  const memory::dims filter{args.output.columns, args.input.columns, frames, rows, columns};
  const auto video = [&](const Matrix& pixels, const std::array<int, 3>& size) {
    return Layout({1, pixels.columns, size[0], size[1], size[2]}, type, Tag::ndhwc);
  };
  const Operands layouts{video(args.input, args.input_size()),
                         {filter, type, Tag::odhwi},
                         {{args.output.columns}, type, Tag::x},
                         video(args.output, args.output_size())};
  const auto key = key_of({args.input, args.weight, args.output},
                          {1.0 * args.width, 1.0 * args.height, 1.0 * rows, 1.0 * columns,
                           args.accumulate ? 1.0 : 0.0, args.pads ? 1.0 : 0.0, 1.0 * args.stride});
  const memory::dims padding{0, args.padding(1), args.padding(2)};
  const Compiled& entry = state_->find(key, [&] {
    return compile<dnnl::convolution_forward>(
        state_->engine, attributes_for(1, false, args.accumulate),
        dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct, layouts.input,
        Layout(filter, type, Tag::any), layouts.bias, layouts.output,
        memory::dims{1, args.stride, args.stride}, padding, padding);
  });
  state_->run(entry, layouts, args);
}

bool OneDnn::supports_bf16() {
  const Layout square({16, 16}, memory::data_type::bf16, Tag::ab);
  try {
    describe<dnnl::matmul>(dnnl::engine(dnnl::engine::kind::cpu, 0), {}, square, square, square);
    return true;
  } catch (const dnnl::error&) {
    return false;
  }
}

}  // namespace sparsp::kernels::cpu
