#include "weights/safetensors.hpp"

#include <cmath>

#include "kernels/bfloat16.hpp"
#include "tests/support/files.hpp"

namespace sparsp::testing {
namespace {

std::string file_of(const std::string& header, const std::string& data) {
  std::string length(8, '\0');
  length[0] = static_cast<char>(header.size() % 256);
  length[1] = static_cast<char>(header.size() / 256);
  return length + header + data;
}

std::string header_of(const std::string& type, const std::string& shape,
                      const std::string& offsets) {
  return R"({"w":{"dtype":")" + type + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets +
         "}}";
}

TEST(Safetensors, ReadsEveryHalfPrecisionValueExactly) {
  std::string data;
  for (int bits = 0; bits < 65536; ++bits)
    data += {static_cast<char>(bits % 256), static_cast<char>(bits / 256)};
  TemporaryFolder folder;
  const WeightFile file(
      folder.write("a", file_of(header_of("F16", "[65536]", "[0,131072]"), data)));
  const std::vector<float> values = file.tensors.at("w").floats();
  for (int bits = 0; bits < 65536; ++bits) {
    const int exponent = bits / 1024 % 32;
    const int fraction = bits % 1024;
    double expected =
        exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    if (exponent == 31) expected = fraction == 0 ? HUGE_VAL : std::nan("");
    ASSERT_THAT(values[bits], ::testing::NanSensitiveFloatEq(
                                  static_cast<float>(bits < 32768 ? expected : -expected)))
        << bits;
  }
}

TEST(Bfloat16, RoundsTiesToEvenAndKeepsNan) {
  using kernels::Bfloat16;
  EXPECT_EQ(float(Bfloat16(1 + 0x1p-8F)), 1);
  EXPECT_EQ(float(Bfloat16(1 + 0x3p-8F)), 1 + 0x1p-6F);
  EXPECT_TRUE(std::isnan(float(Bfloat16(std::bit_cast<float>(0x7FFFFFFFU)))));
}

TEST(Safetensors, NamesWhatIsWrongWithADamagedFile) {
  const std::string data(8, '\0');
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "not a safetensors or GGUF file"},
      {"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"},
      {file_of(header_of("F32", "[2]", "[0,8]"), data).substr(0, 30), "inside its header"},
      {file_of(header_of("F32", "[4]", "[0,16]"), data), "tensor \"w\" needs"},
      {file_of(header_of("F32", "[3]", "[0,8]"), data), "does not fill"},
      {file_of(header_of("F32", "[-1,-2]", "[0,8]"), data), "does not fill"},
      {file_of(header_of("F32", "[4611686018427387906]", "[0,8]"), data), "does not fill"},
      {file_of(header_of("F32", "[0]", "[8,0]"), data), "does not fill"},
      {file_of(header_of("F32", "\"big\"", "[0,8]"), data), "malformed"},
      {file_of(header_of("F32", "[2.4e60]", "[0,8]"), data), "2.4e+60 is not a whole number"},
      {file_of(header_of("F32", "[2.5]", "[0,8]"), data), "2.5 is not a whole number"},
      {file_of(header_of("F32", "[9223372036854775810]", "[0,8]"), data), "in the range"},
      {file_of(header_of("F32", "[2]", "[-8,8]"), data), "-8 is not a whole number in the range"},
      {file_of("{\"w\":" + std::string(500, '['), data), "nests deeper"},
  };
  TemporaryFolder folder;
  for (const auto& example : cases) {
    EXPECT_THAT([&] { return WeightFile(folder.write("a", example.first)); },
                is_refused_with(example.second));
  }
}

TEST(PendingFile, LeavesTheOldFileAndNothingElseUnlessCommitted) {
  TemporaryFolder folder;
  const auto path = folder.write("video", "old");
  PendingFile(path).write("abandoned");
  EXPECT_EQ(MappedFile(path).contents(), "old");
  PendingFile file(path);
  file.write("new");
  file.commit();
  EXPECT_EQ(MappedFile(path).contents(), "new");
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(folder.path())), 1);
}

}  // namespace
}  // namespace sparsp::testing
