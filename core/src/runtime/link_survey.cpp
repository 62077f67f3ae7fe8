#include "device/cuda_device.hpp"
#include "device/open_devices.hpp"
#include "device/pci.hpp"
#include "transfer/links.hpp"

namespace sparsp {

LinkSurvey survey_links(const Hardware& hardware) {
  const KeepCurrentCard keeper;
  const OpenDevices devices = open_devices(hardware.device, hardware.ranks);
  Team team(devices.pointers());
  const std::vector<double> rates = measure_links(team);
  LinkSurvey survey;
  for (int from = 0; from < team.size(); ++from) {
    const DeviceInfo& info = team.device(from).info();
    const bool is_cpu = team.device(from).is_cpu();
    survey.devices.push_back(info.name);
    survey.numa_nodes.push_back(is_cpu ? -1 : numa_node_of(info.pci_address));
    survey.topology.ranks.push_back({info.flops, rates[from], -1, info.int8_speedup,
                                     team.device(from).free_bytes() + info.context_bytes});
    auto& pair_rates = survey.topology.pair_bytes_per_second.emplace_back(team.size());
    for (int to = 0; to < team.size(); ++to) {
      if (to == from) continue;
      PairLink& pair = survey.pairs.emplace_back(measure_pair(
          team.device(from), team.device(to), hardware.transport != TransportKind::staged));
      pair.from = from;
      pair.to = to;
      pair.path = is_cpu ? "the same memory"
                         : describe_path(info.pci_address, team.device(to).info().pci_address);
      pair_rates[to] = std::max(pair.staged_bytes_per_second, pair.peer_bytes_per_second);
    }
  }
  return survey;
}

}  // namespace sparsp
