#pragma once

#include <memory>
#include <string>

// Where cards lie in the computer. Addresses read "0000:41:00.0".

struct hwloc_bitmap_s;

namespace sparsp {

/// The card's NUMA node, or -1 if that is unknown.
[[nodiscard]] int numa_node_of(const std::string& pci_address);

/// What lies between two cards, in a few words.
[[nodiscard]] std::string describe_path(const std::string& pci_address, const std::string& other);

/// While it exists, this thread's new memory comes from the card's NUMA node, where that has room.
class NearbyMemory {
 public:
  explicit NearbyMemory(const std::string& pci_address);
  NearbyMemory(const NearbyMemory&) = delete;
  NearbyMemory& operator=(const NearbyMemory&) = delete;
  ~NearbyMemory();

 private:
  std::shared_ptr<hwloc_bitmap_s> former_nodes_;  ///< Null if nothing was changed.
  int former_policy_ = 0;
};

}  // namespace sparsp
