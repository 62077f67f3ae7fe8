#include "models/layers/plain_block.hpp"

namespace sparsp {

PlainBlock::PlainBlock(WeightLoader& loader, const std::string& prefix, const Names& names,
                       std::int64_t width, std::int64_t mlp_width)
    : attention_norm(loader, prefix + names[0], width),
      query(loader, prefix + names[1], {width, width}),
      key(loader, prefix + names[2], {width, width}),
      value(loader, prefix + names[3], {width, width}),
      out(loader, prefix + names[4], {width, width}),
      mlp_norm(loader, prefix + names[5], width),
      mlp_in(loader, prefix + names[6], {mlp_width, width}),
      mlp_out(loader, prefix + names[7], {width, mlp_width}) {}

PlainSequence::PlainSequence(const Context& context, const Matrix& state, const Shape& shape)
    : context_(context),
      device_(context.device),
      state_(state),
      shape_(shape),
      attention_(device_),
      hidden_(device_.tensor(state.type, state.rows, shape.mlp_width)) {
  for (Tensor* rows : {&normed_, &queries_, &keys_, &values_})
    *rows = device_.zeros(state.type, state.rows, state.columns);
  if (shape.is_causal) bias_ = attention_.causal_bias(state.rows);
  attention_.attend(
      {queries_, keys_, values_, queries_, shape.heads});  // so that apply() allocates nothing
}

void PlainSequence::add_update(const Matrix& gates, int index) {
  using kernels::Operation;
  if (gates)
    device_.kernels().elementwise(
        {Operation::multiply, normed_, gates.row_range(index, 1), normed_});
  device_.kernels().elementwise({Operation::add, state_, normed_, state_});
}

void PlainSequence::apply(const PlainBlock& block, const Matrix& gates) {
  block.attention_norm.apply(device_, state_, normed_, shape_.epsilon);
  attention_.attend(
      {block.query.apply(context_, normed_, queries_), block.key.apply(context_, normed_, keys_),
       block.value.apply(context_, normed_, values_), queries_, shape_.heads, true, bias_});
  block.out.apply(context_, queries_, normed_);
  add_update(gates, 0);
  block.mlp_in.apply(context_, block.mlp_norm.apply(device_, state_, normed_, shape_.epsilon),
                     hidden_);
  device_.kernels().elementwise({shape_.activation, hidden_, {}, hidden_});
  block.mlp_out.apply(context_, hidden_, normed_);
  add_update(gates, 1);
}

}  // namespace sparsp
