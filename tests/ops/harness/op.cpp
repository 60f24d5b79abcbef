#include "harness/op.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <cmath>

#include "harness/from_axes.h"
#include "support/gpu.h"
#include "support/toy_ops.h"

namespace fusekit::test {
namespace {

std::vector<OpSpec>& registry() {
  static std::vector<OpSpec> specs;
  return specs;
}

std::vector<OpSpec> shipped_ops() {
  std::vector<OpSpec> specs = registry();
  for (const config::OpSpec& op : app::op_specs()) {
    const auto found = std::ranges::find(specs, op.name, &OpSpec::name);
    OpSpec& spec = found != specs.end() ? *found : specs.emplace_back(OpSpec{.name = op.name});
    spec = with_cases_from_axes(spec, app::find_workload(op.name));
  }
  std::ranges::sort(specs, {}, &OpSpec::name);  // so that seeded choices do not depend on the order of linking
  return specs;
}

std::vector<OpSpec> rehearsals() {
  std::vector<OpSpec> specs = {{.name = "k_update", .rehearsal = Rehearsal::FromAxes},
                               {.name = "matmul", .autocasts = true, .rehearsal = Rehearsal::FromAxes}};
  for (OpSpec& spec : specs) spec = with_cases_from_axes(spec, app::find_workload(spec.name));
  for (const app::Workload& toy : app::toy::all()) {
    specs.push_back(with_cases_from_axes({.name = toy.spec.name, .rehearsal = Rehearsal::Toy}, toy));
  }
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

Case OpSpec::example(std::int64_t count, std::int64_t width, at::ScalarType dtype) const {
  return rows ? rows(count, width, dtype) : typical(dtype).at(0);
}

Registration::Registration(OpSpec spec) { registry().push_back(std::move(spec)); }

const std::vector<OpSpec>& all_ops() {
  static const std::vector<OpSpec> ops = shipped_ops();
  return ops;
}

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

void PrintTo(const Subject& subject, std::ostream* out) {
  *out << subject.device << '_' << subject.op->name
       << (subject.op->rehearsal == Rehearsal::FromAxes ? "_from_axes" : "");
}

std::vector<Subject> subjects(const std::vector<at::DeviceType>& devices,
                              const std::function<bool(const OpSpec&)>& keep) {
  std::vector<Subject> all;
  const auto add = [&](const std::vector<OpSpec>& ops, at::DeviceType device) {
    for (const OpSpec& op : ops) {
      if (!keep || keep(op)) all.push_back({&op, device});
    }
  };
  static const std::vector<OpSpec> rehearsed = rehearsals();
  for (const at::DeviceType device : devices) {
    add(all_ops(), device);
    if (device == at::kCPU) add(rehearsed, device);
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
