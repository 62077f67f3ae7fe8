#version 450

layout(location = 0) in vec2 position;
layout(location = 1) in vec2 texel;
layout(location = 2) in vec4 tint;
layout(push_constant) uniform Screen { vec2 size; } screen;
layout(location = 0) out vec2 fragment_texel;
layout(location = 1) out vec4 fragment_tint;

void main() {
  fragment_texel = texel;
  fragment_tint = tint;
  gl_Position = vec4(2 * position / screen.size - 1, 0, 1);
}
