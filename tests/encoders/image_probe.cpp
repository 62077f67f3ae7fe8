// Prints the start image that a file gives as PPM, so that tests can compare its pixels.

#include <iostream>

#include "sparsp/image.hpp"

int main(int argc, char** argv) {
  if (argc != 2) return 1;
  try {
    const sparsp::Image image = sparsp::read_image(argv[1]);
    std::cout << "P6 " << image.width << ' ' << image.height << " 255\n"
              << std::string(image.rgb.begin(), image.rgb.end());
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
