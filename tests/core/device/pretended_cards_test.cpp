#include "device/pretended_cards.hpp"

#include <gmock/gmock.h>

#include "device/card_support.hpp"
#include "support/numbers.hpp"
#include "transfer/fabric.hpp"
#include "transfer/links.hpp"

namespace sparsp::testing {
namespace {

using ::testing::HasSubstr;

auto is_caught(const char* words) {
  return ::testing::ThrowsMessage<std::logic_error>(HasSubstr(words));
}

TEST(PretendedCards, CatchWhatIsUsedOnTheWrongOne) {
  const Devices cards = open_pretended(std::array<Pretence, 2>{}, std::nullopt);
  Device& first = *cards[0];
  Device& second = *cards[1];
  first.make_current();
  const Tensor foreign = first.zeros(DType::f32, 4, 8);
  const auto event = first.make_event();
  second.make_current();
  const Tensor own = second.zeros(DType::f32, 4, 8);
  const auto copy_of = [&](const Matrix& from) {
    return kernels::Elementwise{kernels::Operation::copy, from, {}, own};
  };
  EXPECT_NO_THROW(second.kernels().elementwise(copy_of(own)));
  EXPECT_NO_THROW(second.wait(Lane::compute, *event));
#if __has_builtin(__builtin_clear_padding)
  EXPECT_THAT([&] { second.kernels().elementwise(copy_of(foreign.row_range(1, 3))); },
              is_caught("card 1 is given memory of card 0"));
#endif
  EXPECT_THAT([&] { second.copy(own.data, foreign.data, own.bytes(), Lane::incoming); },
              is_caught("memory of card 0"));
  EXPECT_THAT([&] { second.record(*event, Lane::compute); }, is_caught("an event of card 0"));
  EXPECT_THAT([&] { first.kernels().elementwise(copy_of(foreign)); },
              is_caught("while card 1 is current"));
  EXPECT_THAT([&] { return first.allocate(8); }, is_caught("while card 1 is current"));
}

TEST(PretendedCards, HaveTheirLinksMeasuredApartAndNoPeerAccess) {
  constexpr double kSlow = 5e8;
  const Devices cards = open_pretended(std::array{Pretence{}, Pretence{1, kSlow}}, std::nullopt);
  Team team({cards[0].get(), cards[1].get()});
  const std::vector<double> rates = measure_links(team);
  EXPECT_LE(rates[1], kSlow);
  EXPECT_GT(rates[0], rates[1]);
  EXPECT_EQ(Fabric({cards[0].get(), cards[1].get()}, TransportKind::peer).routes(), "staged");
}

TEST(CardSupport, BlackwellNeedsNewerLibraries) {
  const Card ada{.name = "RTX 4090", .capability = 89};
  const Card blackwell{.name = "RTX 5090", .capability = 120};
  EXPECT_EQ(obstacle_to(ada, {.cublas = 120503, .cudnn = 90100}), "");
  EXPECT_EQ(obstacle_to(blackwell, {.cublas = 120800, .cudnn = 90700}), "");
  EXPECT_EQ(obstacle_to(blackwell, {.cublas = 120503, .cudnn = 90700}),
            "RTX 5090 needs cuBLAS 12.8.0 or later, not 12.5.3");
  EXPECT_THAT(obstacle_to(blackwell, {.cublas = 130000, .cudnn = 90501}), HasSubstr("cuDNN 9.7.0"));
  EXPECT_THAT(obstacle_to({.name = "RTX 2080", .capability = 75}, {}), HasSubstr("too old"));
}

}  // namespace
}  // namespace sparsp::testing
