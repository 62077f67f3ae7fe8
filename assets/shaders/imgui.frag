#version 450

layout(location = 0) in vec2 texel;
layout(location = 1) in vec4 tint;
layout(binding = 0) uniform sampler2D picture;
layout(location = 0) out vec4 colour;

void main() { colour = tint * texture(picture, texel); }
