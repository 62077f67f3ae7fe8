#include "device/open_devices.hpp"

#include <algorithm>

#include "device/cpu_device.hpp"
#include "device/cuda_device.hpp"
#include "device/meta_device.hpp"
#include "device/pretended_cards.hpp"
#include "kernels/cpu/cpu_kernels.hpp"
#include "kernels/no_room.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"

namespace sparsp {
namespace {

/// Empty for the CPU.
std::vector<Card> choose_cards(const std::string& choice) {
  if (choice == "cpu") return {};
  const bool lists_cards = choice.starts_with("cuda:") && choice != "cuda:";
  require(choice == "auto" || choice == "cuda" || lists_cards,
          "unknown device \"{}\"; use auto, cpu, cuda or a list such as cuda:0,2", choice);
  const CardSearch search = find_cards();
  require(choice == "auto" || !search.usable.empty(), "cannot use {}: {}", choice, search.obstacle);
  if (!lists_cards) return search.usable;

  std::vector<Card> cards;
  for (const std::string& text : split(choice.substr(choice.find(':') + 1), ',')) {
    const int index = parse_number<int>(text).value_or(-1);
    const auto card = std::ranges::find(search.usable, index, &Card::index);
    require(card != search.usable.end(), "there is no usable card cuda:{}; see sparsp devices",
            text);
    require(std::ranges::count(cards, index, &Card::index) == 0,
            "{} names a card twice; ask for more ranks to cut it into slices", choice);
    cards.push_back(*card);
  }
  return cards;
}

/// Another program may hold so much of a card that it cannot even be opened. The last one stays.
std::vector<std::string> drop_full_cards(std::vector<Card>& cards) {
  std::vector<std::string> notes;
  for (auto card = cards.begin(); card != cards.end() && cards.size() > 1;) {
    try {
      std::ignore = open_card(*card, 1);
      ++card;
    } catch (const kernels::NoRoom&) {
      notes.push_back(
          fmt::format("cuda:{} is left out: another program holds its memory", card->index));
      card = cards.erase(card);
    }
  }
  return notes;
}

OpenDevices open_all_pretended(std::span<const Pretence> cards, const std::optional<Card>& real) {
  OpenDevices devices{.ranks = open_pretended(cards, real),
                      .other_cards = open_pretended(cards, real, true)};
  for (std::size_t card = 0; card < cards.size(); ++card)
    devices.other_cards[card]->count_memory_with(*devices.ranks[card]);
  devices.whole = std::move(devices.other_cards[0]);
  devices.other_cards.erase(devices.other_cards.begin());
  return devices;
}

}  // namespace

std::vector<Device*> OpenDevices::pointers() const {
  std::vector<Device*> result;
  std::ranges::transform(ranks, std::back_inserter(result), &std::unique_ptr<Device>::get);
  return result;
}

std::vector<Device*> OpenDevices::wholes() const {
  std::vector<Device*> result{whole.get()};
  for (const auto& card : other_cards) result.push_back(card.get());
  return result;
}

int OpenDevices::card_of(const Device& rank) const {
  const std::vector<Device*> all = wholes();
  const auto card = [](const Device* device) { return device->info().card; };
  return static_cast<int>(std::ranges::find(all, card(&rank), card) - all.begin());
}

OpenDevices open_devices(const std::string& choice, std::optional<int> ranks) {
  std::vector<Card> cards = choose_cards(choice);
  OpenDevices devices;
  if (!ranks && !choice.starts_with("cuda:")) devices.notes = drop_full_cards(cards);
  const std::vector<Pretence> pretences = read_pretences();
  const int count = ranks.value_or(
      std::clamp(pretences.empty() ? count_of(cards) : count_of(pretences), 1, kMostRanks));
  require(count >= 1 && count <= kMostRanks, "cannot run on {} ranks; use 1 to {}", count,
          kMostRanks);
  if (!pretences.empty()) {
    require(count <= count_of(pretences), "SPARSP_PRETEND has {} cards, not {}", pretences.size(),
            count);
    return open_all_pretended(std::span(pretences).first(count),
                              cards.empty() ? std::nullopt : std::optional(cards[0]));
  }
  if (cards.empty()) devices.ranks = open_cpu(count);
  for (int i = 0; i < std::min(count, count_of(cards)); ++i) {
    const std::size_t first = devices.ranks.size();
    std::ranges::move(open_card(cards[i], ceil_div(count - i, count_of(cards))),
                      std::back_inserter(devices.ranks));
    if (i == 0) continue;
    devices.other_cards.emplace_back(std::move(open_card(cards[i], 1)[0]))
        ->count_memory_with(*devices.ranks[first]);
  }
  devices.whole = std::move(cards.empty() ? open_cpu(1)[0] : open_card(cards[0], 1)[0]);
  devices.whole->count_memory_with(*devices.ranks[0]);
  return devices;
}

OpenDevices meta_devices_for(const std::vector<DeviceInfo>& ranks) {
  OpenDevices devices{.whole = std::make_unique<MetaDevice>(ranks[0])};
  for (const DeviceInfo& info : ranks) {
    if (!devices.ranks.empty() && devices.ranks.back()->info().card != info.card)
      devices.other_cards.push_back(std::make_unique<MetaDevice>(info));
    devices.ranks.push_back(std::make_unique<MetaDevice>(info));
  }
  return devices;
}

OpenDevices open_one_of(const std::string& choice, int turn) {
  const std::vector<Card> cards = choose_cards(choice);
  return open_devices(
      cards.empty() ? "cpu" : fmt::format("cuda:{}", cards[turn % cards.size()].index), 1);
}

DType choose_type(const Device& device, Precision precision) {
  if (precision == Precision::automatic || precision == Precision::int8)
    return device.is_cpu() ? DType::f32 : DType::bf16;
  if (precision == Precision::fp32) return DType::f32;
  require(!device.is_cpu() || kernels::cpu::supports_bf16(),
          "bf16 on the CPU needs AVX-512, which this processor lacks; use fp32");
  return DType::bf16;
}

}  // namespace sparsp
