#include "harness/op.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <cmath>

#include "support/gpu.h"

namespace fusekit::test {
namespace {

std::vector<OpSpec>& registry() {
  static std::vector<OpSpec> specs;
  return specs;
}

void prepare(at::Device device) {
  // On tensors this small, ATen's threads mostly wait for each other, and for long on a busy machine.
  at::set_num_threads(1);
  if (device.is_cuda()) FUSEKIT_NEEDS_GPU();
}

}  // namespace

std::int64_t Random::between(std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(high - low + 1));
}

std::int64_t Random::size(std::int64_t limit) {
  const std::int64_t value = std::llround(std::pow(limit, static_cast<double>(between(0, 10000)) / 10000));
  return one_in(2) ? value : (value + 7) / 8 * 8;
}

Registration::Registration(OpSpec spec) {
  // Sorted, so that seeded choices do not depend on the order of linking.
  registry().insert(std::ranges::lower_bound(registry(), spec.name, {}, &OpSpec::name), std::move(spec));
}

const std::vector<OpSpec>& all_ops() { return registry(); }

std::vector<at::ScalarType> dtypes_on(at::Device device) {
  if (device.is_cpu()) return {at::kBFloat16, at::kHalf, at::kFloat, at::kDouble};
  return {at::kBFloat16, at::kHalf, at::kFloat};
}

Case random_case(const OpSpec& op, at::Device device, std::uint64_t seed) {
  Random random(seed);
  Case drawn = op.random(random, random.pick(dtypes_on(device)));
  drawn.label += " (seed " + std::to_string(seed) + ")";
  for (auto* operands : {&drawn.inputs, &drawn.outputs}) {
    for (Operand& operand : *operands) {
      if (random.one_in(3)) Case::set_layout(operand, random.pick(kLayouts));
    }
  }
  for (Operand& input : drawn.inputs) {
    if (random.one_in(6)) input.has_gradient = false;
  }
  return drawn;
}

void PrintTo(const Subject& subject, std::ostream* out) { *out << subject.device << '_' << subject.op->name; }

std::vector<Subject> subjects(const std::vector<at::DeviceType>& devices,
                              const std::function<bool(const OpSpec&)>& keep) {
  std::vector<Subject> all;
  for (const at::DeviceType device : devices) {
    for (const OpSpec& op : all_ops()) {
      if (!keep || keep(op)) all.push_back({&op, device});
    }
  }
  return all;
}

void OpTest::SetUp() { prepare(device()); }

Cases OpTest::in_all_dtypes(const std::function<Cases(at::ScalarType)>& source) {
  Cases all;
  for (const at::ScalarType dtype : dtypes_on(device())) std::ranges::move(source(dtype), std::back_inserter(all));
  return all;
}

void DeviceTest::SetUp() { prepare(device()); }

}  // namespace fusekit::test
