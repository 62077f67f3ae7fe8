#include "device/device.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "device/tracer.hpp"
#include "kernels/host_types.hpp"
#include "kernels/no_room.hpp"
#include "support/numbers.hpp"
#include "support/units.hpp"

namespace sparsp {

using kernels::with_host_type;

// A layer of a large model takes seconds on a card, and may take an hour on two cores.
constexpr double kCardTimeoutSeconds = 120;
constexpr double kCpuTimeoutSeconds = 4 * 3600;

namespace {

Buffer counted(Buffer plain, std::size_t bytes, std::size_t footprint,
               const std::shared_ptr<ByteCount>& count) {
  auto memory = std::make_shared<Buffer>(std::move(plain));
  const std::size_t now = count->now += footprint;
  count->peak = std::max(count->peak.load(), now);
  return {memory->data(), bytes, [memory, count, footprint](void*) mutable {
            memory.reset();
            count->now -= footprint;
          }};
}

}  // namespace

void Device::refuse_memory(std::size_t bytes) const {
  throw kernels::NoRoom(
      fmt::format("cuda:{} is out of memory: this rank holds {} and needs {} more; close "
                  "what else uses the card, or set a lower --max-vram",
                  info_.card, format_bytes(memory_use_->now.load()), format_bytes(bytes)));
}

Device::Device(DeviceInfo info)
    : info_(std::move(info)), timeout_{is_cpu() ? kCpuTimeoutSeconds : kCardTimeoutSeconds} {}

Device::~Device() = default;

kernels::Kernels& Device::kernels(Lane lane) {
  return tracer_ != nullptr ? tracer_->kernels(lane) : untraced_kernels(lane);
}

void Device::copy_all(std::span<const Move> moves, Lane lane) {
  for (const Move& move : moves) copy(move.to, move.from, move.bytes, lane);
}

const Event& Device::mark(Lane lane) {
  std::unique_ptr<Event>& event = marks_[static_cast<std::size_t>(lane)];
  if (!event) event = make_event();
  record(*event, lane);
  return *event;
}

void Device::order(Lane earlier, Lane later) { wait(later, mark(earlier)); }

void Device::await(const Event& event) const {
  constexpr double kCheckEverySeconds = 0.005;
  for (const Stopwatch waited; !event.wait_for(kCheckEverySeconds);) {
    if (timeout_.check) timeout_.check();
    if (waited.seconds() > timeout_.seconds) {
      throw Stalled(fmt::format("{} made no progress for {:g} s", info_.name, timeout_.seconds));
    }
  }
}

void Device::synchronize() {
  for (const Lane lane : kLanes) await(mark(lane));
}

// Neither is ever null, because a null operand means an absent one.
Buffer Device::allocate_pinned(std::size_t bytes) {
  ++memory_use_->allocations;
  return counted(allocate_pinned_uncounted(std::max<std::size_t>(bytes, 1)), bytes, bytes,
                 {memory_use_, &memory_use_->pinned});
}

Buffer Device::allocate(std::size_t bytes) {
  constexpr std::size_t kCardPageBytes = std::size_t{2} << 20U;
  const bool takes_pages = !is_cpu() && bytes > kCardPageBytes / 2;
  ++memory_use_->allocations;
  return counted(allocate_uncounted(std::max<std::size_t>(bytes, 1)), bytes,
                 takes_pages ? round_up(bytes, kCardPageBytes) : bytes, memory_use_);
}

Tensor Device::tensor(DType type, std::int64_t rows, std::int64_t columns) {
  Tensor result{{nullptr, type, rows, columns}, {}};
  result.storage = allocate(result.bytes());
  result.data = result.storage.data();
  return result;
}

Tensor Device::zeros(DType type, std::int64_t rows, std::int64_t columns) {
  Tensor result = tensor(type, rows, columns);
  clear(result.data, result.bytes());
  return result;
}

Matrix Device::fit(Buffer& buffer, DType type, std::int64_t rows, std::int64_t columns) {
  Matrix matrix{nullptr, type, rows, columns};
  if (buffer.size() < matrix.bytes()) {
    synchronize();
    buffer = {};
    buffer = allocate(matrix.bytes());
  }
  matrix.data = buffer.data();
  return matrix;
}

Tensor Device::upload(std::span<const float> values, std::int64_t columns, DType type) {
  Tensor result = tensor(type, std::ssize(values) / columns, columns);
  write(values, result);
  return result;
}

Tensor Device::made(DType type, std::int64_t rows, std::int64_t columns,
                    const std::function<void(std::span<float>)>& fill) {
  Tensor result = tensor(type, rows, columns);
  feed([&] {
    std::vector<float> values(rows * columns);
    fill(values);
    write(values, result);
  });
  return result;
}

void Device::write(std::span<const float> values, const Matrix& contiguous) {
  feed([&] {
    with_host_type(contiguous.type, [&]<typename Value>(Value) {
      const std::vector<Value> rounded(values.begin(), values.end());
      copy(contiguous.data, rounded.data(), contiguous.bytes(), Lane::compute);
    });
  });
}

std::vector<float> Device::download(const Matrix& matrix) {
  synchronize();  // the copy itself would wait without a deadline
  return with_host_type(matrix.type, [&]<typename Value>(Value) {
    std::vector<Value> stored(matrix.rows * matrix.columns);
    copy(stored.data(), matrix.data, matrix.bytes(), Lane::compute);
    return std::vector<float>(stored.begin(), stored.end());
  });
}

}  // namespace sparsp
