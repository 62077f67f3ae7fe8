#include "device/pci.hpp"

#include <hwloc.h>

namespace sparsp {
namespace {

constexpr int kThisThread = HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET;

/// Null if the system hides it.
hwloc_topology_t machine() {
  static const std::shared_ptr<hwloc_topology> loaded = []() -> std::shared_ptr<hwloc_topology> {
    hwloc_topology_t topology = nullptr;
    if (hwloc_topology_init(&topology) != 0) return nullptr;
    std::shared_ptr<hwloc_topology> owner(topology, hwloc_topology_destroy);
    for (const auto type : {HWLOC_OBJ_PCI_DEVICE, HWLOC_OBJ_BRIDGE}) {
      hwloc_topology_set_type_filter(topology, type, HWLOC_TYPE_FILTER_KEEP_ALL);
    }
    return hwloc_topology_load(topology) == 0 ? owner : nullptr;
  }();
  return loaded.get();
}

hwloc_obj_t find_card(const std::string& pci_address) {
  return machine() == nullptr ? nullptr
                              : hwloc_get_pcidev_by_busidstring(machine(), pci_address.c_str());
}

hwloc_const_nodeset_t nodes_near(hwloc_obj_t card) {
  return hwloc_get_non_io_ancestor_obj(machine(), card)->nodeset;
}

bool holds(hwloc_obj_t ancestor, hwloc_obj_t object) {
  while (object != nullptr && object != ancestor) object = object->parent;
  return object != nullptr;
}

}  // namespace

int numa_node_of(const std::string& pci_address) {
  hwloc_obj_t card = find_card(pci_address);
  if (card == nullptr || hwloc_bitmap_weight(nodes_near(card)) != 1) return -1;
  return hwloc_bitmap_first(nodes_near(card));
}

std::string describe_path(const std::string& pci_address, const std::string& other) {
  if (pci_address == other) return "the same card";
  hwloc_obj_t first = find_card(pci_address);
  hwloc_obj_t second = find_card(other);
  if (first == nullptr || second == nullptr) return "unknown";
  hwloc_obj_t common = first;
  while (!holds(common, second)) common = common->parent;
  if (common->type == HWLOC_OBJ_BRIDGE) {
    return common->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_PCI ? "a PCIe switch"
                                                                      : "a host bridge";
  }
  return hwloc_bitmap_isequal(nodes_near(first), nodes_near(second)) != 0 ? "two host bridges"
                                                                          : "two NUMA nodes";
}

NearbyMemory::NearbyMemory(const std::string& pci_address) {
  hwloc_obj_t card = find_card(pci_address);
  if (card == nullptr) return;
  const std::shared_ptr<hwloc_bitmap_s> nodes(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  hwloc_membind_policy_t policy{};
  if (hwloc_get_membind(machine(), nodes.get(), &policy, kThisThread) == 0 &&
      hwloc_set_membind(machine(), nodes_near(card), HWLOC_MEMBIND_BIND, kThisThread) == 0) {
    former_nodes_ = nodes;
    former_policy_ = policy;
  }
}

NearbyMemory::~NearbyMemory() {
  if (!former_nodes_) return;
  hwloc_set_membind(machine(), former_nodes_.get(),
                    static_cast<hwloc_membind_policy_t>(former_policy_), kThisThread);
}

}  // namespace sparsp
